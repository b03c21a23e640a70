"""A model is evaluated with dropout or batch norm active.

`no_grad` does not change a model's mode. Without `eval()` the scores are noisy, and batch norm
learns its statistics from the test data. `F.dropout` and the `dropout_p` of attention ignore
`eval()` unless they are told of `self.training`.

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5)  # expect: TNS709
```

Call `eval()` before evaluating, and pass the mode on:

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=self.training)
```

Limits: Monte Carlo dropout, mean teachers and passes that refresh batch norm are left alone.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS709", "evaluation-in-train-mode", linter=False, guard=True)
