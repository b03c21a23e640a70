"""int8, int16 or int32 arithmetic, or a cast to such a type, wraps around silently.

Sums and products of narrow integers stay narrow, also in a matmul, and a cast keeps only the low
bits: 128 becomes -128 in int8.

```python
a = torch.randint(-127, 128, (8, 64), dtype=torch.int8)
scores = a @ a.T  # expect: TNS308
```

Widen before the arithmetic, and clamp before a cast:

```python
a = torch.randint(-127, 128, (8, 64), dtype=torch.int8)
scores = a.int() @ a.int().T
```

Limits: hashes and bit packing, which wrap on purpose, are left alone. uint8 is TNS301.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS308", "int-overflow", linter=False, guard=True)
