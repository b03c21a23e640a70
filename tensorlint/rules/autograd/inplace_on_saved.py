"""A tensor that backward needs is changed in place.

Many ops keep their input or their result to compute the gradient. If it has been written to since,
`backward` raises "modified by an inplace operation", far from the write. The finding names both the
write and the op that kept the tensor.

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
h = torch.relu(layer(x))
h += x  # expect: TNS405
h.sum().backward()
```

Make a new tensor:

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
h = torch.relu(layer(x))
h = h + x
h.sum().backward()
```

Limits: a write through `.data` or NumPy goes unnoticed by torch, and is not reported.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS405", "inplace-on-saved", linter=False, guard=True)
