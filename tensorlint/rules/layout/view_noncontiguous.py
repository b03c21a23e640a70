"""`view` merges axes whose strides do not allow it.

A view reuses memory, so it can merge two axes only if one steps exactly over the other. That no
longer holds after a transpose, a slice of an inner axis, `expand` or `chunk`, and arithmetic,
comparisons, casts and `clone` all keep such a layout. torch raises "view size is not compatible
with input tensor's size and stride".

```python
def merge_heads(x):
    batch, heads, steps, width = x.shape
    return x.transpose(1, 2).view(batch, steps, heads * width)  # expect: TNS101
```

`reshape` gives the same view where one exists, and copies otherwise. Splitting an axis, or merging
axes that stayed adjacent, needs no copy and is not reported:

```python
def merge_heads(x):
    batch, heads, steps, width = x.shape
    return x.transpose(1, 2).reshape(batch, steps, heads * width)


def image_to_tokens(x):
    batch, channels, _, _ = x.shape
    return x.permute(0, 2, 3, 1).view(batch, -1, channels)
```

The fix is safe only where the file shows that nothing writes through the result.

Limits: with sizes unknown this is a warning, which assumes contiguous arguments and sizes above 1.
The layout that `scaled_dot_product_attention` or unknown code returns is unknown.
"""

from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.events import Applied, Failed
from tensorlint.facts import shapes
from tensorlint.facts.evidence import UNRELATED_SIZES
from tensorlint.facts.failure import Fault
from tensorlint.facts.sizes import unknowns_of
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Seq, SliceValue, Value
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import view_as_reshape
from tensorlint.rules._queries.failures import evidence_of, is_under_test
from tensorlint.rules._queries.lineage import has_unnamed_extent
from tensorlint.rules._queries.trails import trail

RULE = Rule("TNS101", "view-noncontiguous", guard=True, fixable=True)

_MESSAGE = "`view` merges axes that are not adjacent in memory"


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.VIEW:
        return
    tensor = event.failure.operands[0]
    if event.failure.assumed and (has_unnamed_extent(tensor) or _may_be_column(event, tensor)):
        return
    if tensor.rank is None and is_under_test(event, conventions.ASKS_RANK):
        return  # after `if x.dim() == 3: ...`, the `else` is for ranks that this may never have
    if event.failure.assumed and (
        _may_merge_nothing(event, tensor) or _spells_out_axes(event, tensor)
    ):
        return
    method = "reshape_as" if event.name.endswith("_as") else "reshape"
    yield Report(
        event.site,
        _MESSAGE,
        f"use `.{method}(...)`, which copies when it has to",
        True,
        f"{tensor}, strides {shapes.show(shapes.explicit(tensor.shape, tensor.strides) or ())}",
        trail(tensor, _is_disordered, "makes it non-contiguous"),
        view_as_reshape(event.site, method, review),
        evidence=evidence_of(event, Assumed.LAYOUT | Assumed.SHAPE),
    )


@RULE.on(Applied, "view")
def check_shifted(event: Applied, review: Review) -> Iterator[Report]:
    """`labels[..., 1:].view(-1)` leaves a gap after each row, whatever layout `labels` has."""
    tensor, sizes = event.args.get("input"), event.arguments.positional[1:]
    if not isinstance(tensor, Tensor) or tensor.strides is not None or tensor.origin is None:
        return
    index = tensor.origin.arguments.get("index") if tensor.origin.op == "getitem" else None
    parts = index.items or () if isinstance(index, Seq) and index.type == "tuple" else ()
    if len(sizes) not in (1, 2) or getattr(sizes[0], "value", None) != -1:
        return
    if len(parts) != len(sizes) + 1 or 1 in tensor.shape[:2] or not _drops_a_step(parts[1]):
        return
    if isinstance(parts[0], SliceValue) or getattr(parts[0], "value", None) is ...:
        yield Report(
            event.site,
            _MESSAGE,
            "use `.reshape(...)`, which copies when it has to",
            label=repr(tensor),
            trail=[Step(tensor.origin.site, "this slice makes it non-contiguous")],
            remedy=view_as_reshape(event.site, "reshape", review),
            evidence=[UNRELATED_SIZES.at(event.site)],
        )


def _drops_a_step(part: Value) -> bool:
    if not isinstance(part, SliceValue):
        return False
    ends = (getattr(end, "value", 0) for end in (part.lower, part.upper, part.step))
    return tuple(ends) in ((1, None, None), (None, -1, None))


def _may_be_column(event: Failed, tensor: Tensor) -> bool:
    """`table[:, 0].view(-1)` merges nothing, unless the table has axes that nothing shows."""
    is_open = [isinstance(axis, shapes.Gap) for axis in tensor.shape] == [False, True]
    sizes = event.arguments.positional[1:]
    is_counted = len(sizes) == 1 and len(unknowns_of(getattr(sizes[0], "size", None) or 0)) == 1
    return is_open and (is_counted or all(getattr(n, "value", None) in (-1, 1) for n in sizes))


def _spells_out_axes(event: Failed, tensor: Tensor) -> bool:
    """`x[:, -1, :]` names all the axes of `x`, and a view with as many as are left merges none."""
    made = tensor.origin
    index = made.arguments.get("index") if made and made.op == "getitem" else None
    parts = (index.items or ()) if isinstance(index, Seq) else ()
    kept = [part for part in parts if isinstance(part, SliceValue)]
    if (
        not kept
        or kept[-1] is not parts[-1]
        or any(getattr(p, "value", 0) in (None, ...) for p in parts)
    ):
        return False
    is_whole = all(getattr(end, "value", 0) is None for end in (kept[-1].lower, kept[-1].upper))
    return is_whole and len(event.arguments.positional[1:]) == len(kept)


def _may_merge_nothing(event: Failed, tensor: Tensor) -> bool:
    """A helper's `x.view(x.size(0), x.size(1), -1)` is also for callers that pass three axes."""
    sizes = [getattr(size, "size", None) for size in event.arguments.positional[1:-1]]
    is_handed_in = tensor.origin is not None and tensor.origin.site.caller is not event.site.caller
    is_open = tensor.rank is None and isinstance(tensor.shape[-1], shapes.Gap)
    return is_handed_in and is_open and bool(sizes) and sizes == list(tensor.shape[:-2])


def _is_disordered(tensor: Tensor) -> bool:
    strides = tensor.strides
    return isinstance(strides, tuple) and strides != shapes.contiguous_strides(tensor.shape)
