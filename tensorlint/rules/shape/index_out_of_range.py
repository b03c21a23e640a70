"""An embedding index, a class label or a `gather` index lies outside its table.

On the CPU that raises. On a GPU it is a device-side assert, which surfaces at some later line and
names neither the index nor the table. Labels that count from 1 are the usual cause.

```python
stars = torch.randint(1, 6, (32,))
loss = F.cross_entropy(torch.randn(32, 5), stars)  # expect: TNS504
```

Count from 0, or make the table larger:

```python
stars = torch.randint(1, 6, (32,))
loss = F.cross_entropy(torch.randn(32, 5), stars - 1)
```

Limits: a label that equals `ignore_index` is left alone.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS504", "index-out-of-range", linter=False, guard=True)
