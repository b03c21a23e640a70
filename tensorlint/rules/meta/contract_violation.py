"""A tensor lacks the dtype, device, layout or shape that was asserted for it.

Only the runtime guard reports this, and it raises `runtime_guard.GuardError` before the op runs.
torch accepts much that was not meant: a float64 batch doubles a model's memory without a word, and
a custom kernel reads a transposed tensor as if it were contiguous.

```python
with runtime_guard.guard(dtype=torch.float32, contiguous=True):
    loss = F.mse_loss(model(batch), torch.from_numpy(prices))  # the target is float64

runtime_guard.expect(points, shape=(None, 3))  # raises unless it has two axes, the last of size 3
```

A guard's contract covers linear, matmul, convolution, embedding, normalisation, recurrent,
attention and loss ops, and whatever `ops=` names. `dtype` concerns floating-point operands, and
allows autocast's dtype inside autocast. `device` allows the mixes that torch allows. `contiguous`
accepts channels-last, and spares weights, matmul and attention unless `ops=` names them.

The guard does not see inside TorchScript, or calls of a pybind extension: use `expect` there.
A `noqa` comment lifts a guard's contract for its line; `expect` always raises.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS010", "contract-violation", linter=False, guard=True)
