"""`zero_grad` throws away gradients that no `step` has used.

Clearing on every micro-batch leaves only the last one of each accumulation. Clearing between
`backward` and `step` leaves nothing, and `step` then does nothing, in silence.

```python
def train(model, optimizer, batches):
    for i, (x, y) in enumerate(batches):
        optimizer.zero_grad()  # expect: TNS710
        F.cross_entropy(model(x), y).backward()
        if (i + 1) % 4 == 0:
            optimizer.step()
```

Clear after the step:

```python
def train(model, optimizer, batches):
    for i, (x, y) in enumerate(batches):
        F.cross_entropy(model(x), y).backward()
        if (i + 1) % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
```

Limits: clearing another model's gradients, as a GAN does, is left alone.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS710", "accumulation-cleared", linter=False, guard=True)
