"""A weight that is meant to train never does.

Nothing raises, and the loss may even fall, since the rest of the model learns. The causes are an
`nn.Parameter` that is cast or scaled before it is stored, layers in a plain list or dict, a layer
that is made in `forward` or replaced or unfrozen after the optimizer was built, a model that no
optimizer holds or of which it holds another copy, and optimized weights that only run without grad.
A leaf that is moved or scaled after `requires_grad=True` is reported too, where the result goes to
an optimizer, which refuses it, or its `.grad` is read, which is None.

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
So is a list of one module, which is how a module is hidden on purpose. A model that no optimizer
holds is reported only if its weights are still random: a loaded one may be a fixed critic. The
guard reports a weight that gets gradients and stays as it was, once it sees why.
"""

from tensorlint.events import Applied, Assigned, Called, Constructed, Failed
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.training import STEPS
from tensorlint.rules.training import _copied_leaf, _unoptimized, _unregistered

RULE = Rule("TNS708", "untrained-parameter", guard=True, fixable=True)

RULE.on(Assigned)(_unregistered.changed_parameter)
RULE.on(Constructed)(_unregistered.plain_containers)
RULE.on(Applied)(_unregistered.made_in_forward)
RULE.on(Failed)(_unregistered.made_in_forward)
RULE.on(Called)(_copied_leaf.given_to_optimizer)
RULE.on(Called, "torch.Tensor.grad")(_copied_leaf.gradient_read)
RULE.on(Called, *STEPS)(_unoptimized.check_optimizer)
