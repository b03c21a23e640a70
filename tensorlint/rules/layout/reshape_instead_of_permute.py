"""`view` or `reshape` asks for the same sizes in another order.

Both keep the elements in their order, so the result has the wanted shape and scrambled contents.
Nothing raises.

```python
def to_tokens(x):
    batch, channels, height, width = x.shape
    return x.reshape(batch, height * width, channels)  # expect: TNS105
```

Move the axes, then merge them:

```python
def to_tokens(x):
    batch, channels, height, width = x.shape
    return x.permute(0, 2, 3, 1).reshape(batch, height * width, channels)
```

Limits: a warning, since a deliberate regrouping can look the same. Equal sizes hide the mistake.
"""

import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.facts import shapes, sizes
from tensorlint.facts.lineage import Origin
from tensorlint.facts.losses import is_loss_op
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors, has_unnamed_extent, producer
from tensorlint.rules._queries.trails import shape_trail, spelling

RULE = Rule("TNS105", "reshape-instead-of-permute")

_FURTHEST_UNDONE = 16
# The order of these tensors' elements means nothing.
_ORDERLESS = ("rand", "zeros", "ones", "empty", "full", "arange", "normal", "leaf", "linspace")


@RULE.on(Applied, "view", "reshape")
def check(event: Applied, review: Review) -> Iterator[Report]:
    source, result = event.args.get("input"), event.result
    if not isinstance(source, Tensor) or not isinstance(result, Tensor):
        return
    before, after = shapes.ranked(source.shape), shapes.ranked(result.shape)
    if before is None or after is None or event.context.speculative:
        return
    if not _reorders(before, after) and not _reorders(*_tied(before, after)):
        return
    if sizes.is_unnamed(before[-1]) and sizes.is_unnamed(after[-1]):
        return  # two sizes that were each written as -1 may be one
    if before[0] == 1 and sizes.has_quotient(after[0]) and before[1] == after[1]:
        return  # `-1` stands for a quotient that is 1 if the sizes divide
    if _keeps_last_axis(before, after):
        return
    if has_unnamed_extent(source) or (after[0] == 1 and not isinstance(before[0], int)):
        return  # the code knows a size to be 1
    users = review.users(result.origin) if result.origin else []
    if users and all(is_loss_op(user.op) and "entropy" not in user.op for user in users):
        return  # an elementwise loss is blind to an order that both its operands share
    recent = [*(value.origin for value in islice(ancestors(source), 4)), *users]
    if (before[:-2] == after[:-2] and any(map(_pads, recent))) or _is_shift(source, users, review):
        return  # swapping the sizes skews the rows on purpose: relative attention's shift
    if _is_regrouping(event, source, after, users):
        return
    maker = producer(source)
    if (
        maker is not None
        and maker.op.startswith(_ORDERLESS)
        and sorted(map(str, before)) != sorted(map(str, after))
    ):
        return
    yield Report(
        event.site,
        f"{spelling(event.site)} from {shapes.show(before)} to {shapes.show(after)} "
        "does not move axes",
        "use `permute` or `transpose` to reorder axes, and reshape afterwards",
        label=repr(source),
        trail=shape_trail(source),
    )


def _keeps_last_axis(before: Sequence[Size], after: Sequence[Size]) -> bool:
    """`[h, n, n]` as `[-1, n]` only merges axes, and `[?, c, ?]` as `[-1, c, 1]` knows a size."""
    if len(after) == 2 and shapes.show(after[1:]) == shapes.show(before[-1:]):
        return True  # sizes that the code calls by one name are meant to be equal
    return len(before) == len(after) and after[-1] == 1 and before[1:-1] == after[1:-1]


def _is_regrouping(
    event: Applied, source: Tensor, after: Sequence[Size], users: list[Origin]
) -> bool:
    """Whether the code shows that it wants the elements in the order that they have."""
    if source.origin is not None and source.origin.op in ("repeat", "tile"):
        return True  # upsampling: copies are laid side by side, then folded into rows
    is_reshaped = source.origin is not None and source.origin.op in ("view", "reshape")
    if is_reshaped and users and all(user.name.endswith((".T", ".t")) for user in users):
        return True  # a flat list is read again, by columns
    maker = producer(source)
    if maker is not None and maker.op in ("tensor", "arange") and not users:
        return True  # a table typed in to show what reshaping does
    earlier = (value.origin for value in islice(ancestors(source), _FURTHEST_UNDONE))
    reshaped = (step.inputs[0] for step in earlier if step and step.op in ("view", "reshape"))
    if any(getattr(value, "shape", None) == tuple(after) for value in reshaped):
        return True  # it undoes an earlier reshape, which has been judged
    node, spatial = event.site.node, source.shape[2:]
    if len(after) == 2 and spatial and after[1] == source.shape[1]:
        recent = (value.origin for value in islice(ancestors(source), 3))
        is_pooled = any(step and "pool" in step.op for step in recent)
        is_classified = bool(users) and all(user.op == "linear" for user in users)
        is_shrunk = is_classified and all(sizes.has_quotient(shapes.extent(n)) for n in spatial)
        if is_shrunk or (is_pooled and not shapes.is_concrete(spatial)):
            return True  # the images are meant to have been pooled down to one pixel
    if not shapes.is_concrete(source.shape) or not isinstance(node, ir.Call) or not node.args:
        return False
    # Two sizes that are equal by chance.
    is_merged = isinstance(node.args[0], ir.BinOp) and after[0] != source.shape[0]
    return (is_merged and len(after) == len(source.shape)) or (
        len(after) == 2 and spatial.count(after[0]) > 1
    )


def _is_shift(source: Tensor, users: list[Origin], review: Review) -> bool:
    """Either end of reshape, slice, reshape."""
    made = source.origin
    slices = [made] if made is not None and made.op == "getitem" else []
    neighbours = [value.origin for cut in slices for value in cut.inputs[:1]]
    neighbours += [later for user in users if user.op == "getitem" for later in review.users(user)]
    return any(step is not None and step.op in ("view", "reshape") for step in neighbours)


def _pads(origin: Origin | None) -> bool:
    if origin is None or origin.op not in ("cat", "pad"):
        return False
    return origin.op == "pad" or getattr(origin.arguments.get("dim"), "value", 0) != 0


def _tied(before: Sequence[Size], after: Sequence[Size]) -> tuple[Sequence[Size], Sequence[Size]]:
    """Sizes that only one side names have equal products, since the reshape does not raise."""
    lost = [size for size in before if size != 1 and size not in after]
    new = [size for size in after if size != 1 and size not in before]
    # `[n, c, h, w]` as `[c, h * w]` leaves `n` out because it is 1.
    left_out = sizes.exact_quotient(shapes.elements(before), shapes.elements(after))
    if left_out in (1, *before[:1]) or all(type(n) is int for n in lost):
        return (), ()
    if len(lost) == 1 and lost[0] in accumulate(after, operator.mul):
        return (), ()  # `[b * h * w, h, w]` as `[b, h, w, ?, ?]` splits its first axis
    if len(new) == 1 and len(lost) > 1 and sizes.unknowns_of(new[0]):  # `heads, c // heads` as `c`
        return before, [sizes.product(lost) if size == new[0] else size for size in after]
    if len(lost) == 1 and len(new) > 1 and not all(type(n) is int for n in new):  # and the reverse
        return [sizes.product(new) if size == lost[0] else size for size in before], after
    is_picture = len(before) == len(after) and len(lost) == len(new) == 2 and 3 in before
    if is_picture and all(map(sizes.unknowns_of, lost)):  # `[h, w, 3]` as `[3, 224, 224]`
        names = iter(new)
        return [next(names) if size in lost else size for size in before], after
    return (), ()


def _reorders(before: Sequence[Size], after: Sequence[Size]) -> bool:
    old, new = _extents(before), _extents(after)
    if not old or not new or old[-1][1] * old[-1][0] != new[-1][1] * new[-1][0]:
        return False
    old_cuts, new_cuts = {outer for _, outer in old}, {outer for _, outer in new}
    if old_cuts <= new_cuts or new_cuts <= old_cuts:
        return False  # it only splits axes, or only merges them
    kept = set(old) & set(new)
    moved_from = [size for size, outer in old if (size, outer) not in kept]
    moved_to = [size for size, outer in new if (size, outer) not in kept]
    shared = set(moved_from) & set(moved_to)
    # Small numbers coincide by chance: there, the whole of one side must come back.
    return any(not isinstance(size, int) or size > 2 for size in shared) and (
        len(shared) > 1 or min(len(moved_from), len(moved_to)) == 2
    )


def _extents(shape: Sequence[Size]) -> list[tuple[Size, Size]]:
    """Each size above 1, with the product of those before it."""
    axes = [size for size in shape if size != 1]
    return [(size, sizes.product(axes[:index])) for index, size in enumerate(axes)]
