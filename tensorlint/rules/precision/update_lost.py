"""Most updates of a half-precision weight round away, so it hardly trains.

Only the runtime guard reports this, with the share of updates that it saw lost. bfloat16 keeps 8
bits of a number and float16 keeps 11: a step of 1e-4 leaves a weight of 1.0 as it was in both.

```python
model = nn.Linear(64, 64).bfloat16()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
```

Keep the weights, or master copies of them, in float32, and compute under `torch.autocast`.

Limits: an optimizer is judged once, over the first 16 steps in which its learning rate does not
rise. Those outside `torch.optim` are left alone, since they may round at random or keep the
remainder. Moving averages and steps written by hand are judged too, unless they are Kahan sums.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS604", "update-lost", linter=False, guard=True)
