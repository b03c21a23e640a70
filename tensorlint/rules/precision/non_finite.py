"""An op, forward or backward, is the first to make NaN or infinity from finite inputs.

Only the runtime guard reports this. One NaN spreads to every weight within a step, and by the time
the loss shows it, the line that made it is out of sight. A fault in the backward pass is reported
at the line of its forward op.

```python
distance = (a - b).square().sum().sqrt()  # 0 when a equals b, where the slope is infinite
distance.backward()
```

Keep the operand inside the op's domain, with `clamp` or a small epsilon. `torch.where` around the
result hides a NaN from the forward pass only, not from the gradient.

It also reports NaN made from a mask's infinities, as by a softmax over a row that is masked whole,
and a loss that is not finite because the data or the weights were not. An overflow of float16 is
TNS601.

It stays quiet on `-inf` masks, on a `GradScaler`'s trial overflows, on a gradient that a later op
drops, and on a result that the next few lines give to `nan_to_num`, `where`, `masked_fill` or a
boolean mask. It needs values, so `values=False` turns it off. A function such as `F.normalize`
counts as one op.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS603", "non-finite", linter=False, guard=True)
