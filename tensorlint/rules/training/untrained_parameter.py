"""A weight that is meant to train never does.

Nothing raises, and the loss may even fall, since the rest of the model learns. The causes are an
`nn.Parameter` that is cast or scaled before it is stored, layers in a plain list or dict, a layer
that is replaced after the optimizer was built, an optimizer over another copy of the model, and
optimized weights that only run under `no_grad`.

```python
class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(4, 4) for _ in range(3)]  # expect: TNS708

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
```

Register them, and build the optimizer last:

```python
class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
```

Limits: frozen weights, master copies, and experts or heads that only some steps use are left alone.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS708", "untrained-parameter", linter=False, guard=True)
