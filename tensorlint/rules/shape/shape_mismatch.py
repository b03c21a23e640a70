"""Sizes cannot fit: in a view, a broadcast, a matmul, a layer, `cat`, `.item()` or an unpacking.

Sizes are followed through layers as numbers or as expressions, so `4 * d` is known to differ from
`2 * d`.

```python
features = nn.Conv2d(3, 8, 3)(torch.rand(2, 3, 32, 32))
logits = nn.Linear(8 * 32 * 32, 10)(features.flatten(1))  # expect: TNS501
```

The convolution took two pixels off each side length:

```python
features = nn.Conv2d(3, 8, 3)(torch.rand(2, 3, 32, 32))
logits = nn.Linear(8 * 30 * 30, 10)(features.flatten(1))
```

Limits: two unrelated unknown sizes never mismatch. A size from a command-line default is only one
possible value, so it gives a warning. `tensorlint reveal` shows the shapes that were inferred.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from tensorlint import conventions, ir
from tensorlint.events import Failed
from tensorlint.facts.failure import Fault, WrongRank
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.shapes import Axis, show
from tensorlint.facts.sizes import Symbolic
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.facts.values import Const, Unknown
from tensorlint.rules._core.report import Mistake, Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of, is_guarded, is_placeholder
from tensorlint.rules._queries.lineage import ancestors, chain, made_at
from tensorlint.rules._queries.trails import name_of, shape_trail, subject

RULE = Rule("TNS501", "shape-mismatch", guard=True)

_WIDEST_WINDOW = 64  # convolutions take less than this off a size
_RESHAPING = ("view", "reshape")
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "where"})


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.SHAPE or event.context.speculative:
        return
    if is_guarded(event, conventions.ASKS_SHAPE, review.source):
        return
    operands = event.failure.operands
    if isinstance(event.site.node, ir.Display) and event.context.branch and event.key != "size":
        return  # `if self.is_vae: loss, kld = loss` is for the arm's own kind of result
    if any(_is_doubtful(operand, event.context.entry is None) for operand in operands):
        return
    if event.layer is None and any(o.rank is None and o.has_assumed_shape for o in operands):
        return  # its rank is a guess, such as that an unknown operand of `@` is a matrix
    if any(map(_may_be_vector, operands)) and any(operand.rank == 1 for operand in operands):
        return
    if (operands and is_placeholder(event, operands[0], ((0,), (1,)))) or (
        isinstance(event.failure, WrongRank) and _may_have_more_axes(operands[0])
    ):
        return
    past = [value.origin for operand in operands for value in islice(ancestors(operand), 16)]
    if not review.memo(_failures).isdisjoint(past):
        return  # the sizes that are left after an earlier failure mean little
    given = (value for argument in event.args.values() for value in values_in(argument))
    sizes = (value.assumed or value.likely for value in given if isinstance(value, Const))
    yield Report(
        event.site,
        f"{subject(event)} {event.failure.detail}",
        "compare the sizes with `tensorlint reveal`",
        True,
        repr(operands[0]) if operands else "",
        [*_odd_sizes(operands[:2]), *(step for each in operands[:2] for step in shape_trail(each))],
        evidence=[*evidence_of(event, Assumed.SHAPE), *filter(None, sizes)],
        follows_from=[Mistake("shape", origin) for origin in past],
        operands_from=_given_shapes(event),
    )


def _may_be_vector(tensor: Tensor) -> bool:
    """`.t()` of a tensor of unknown rank leaves a vector as it is."""
    made = tensor.origin
    if made is None or made.name.rpartition(".")[2] not in ("t", "T") or not made.inputs:
        return False
    return getattr(made.inputs[0], "rank", None) is None


def _odd_sizes(operands: Sequence[Tensor]) -> list[Step]:
    """The `view` that first gave an operand a size which the other lacks."""
    steps = {}
    for operand, other in permutations(operands, 2):
        for size in (size for size in operand.shape if size != 1 and size not in other.shape):
            first = _first_with(size, operand)
            if (made := first.origin) and made.op in _RESHAPING and first.shape != operand.shape:
                steps[made] = Step(made.site, f"{name_of(made)} gives {show(first.shape)}")
    return [*steps.values()]


def _first_with(size: Axis, tensor: Tensor) -> Tensor:
    first = chain(tensor, lambda other: size in other.shape)[0]
    return first if size in first.shape else tensor  # a long chain may be another size's


def _given_shapes(event: Failed) -> list[Site]:
    """Empty where the op spells out sizes, or has a layer's, which are as likely to be wrong."""
    has_sizes = event.layer is not None or event.key in _RESHAPING
    if has_sizes and not isinstance(event.failure, WrongRank):
        return []
    return made_at(_first_so_shaped(operand) for operand in event.failure.operands)


def _first_so_shaped(tensor: Tensor) -> Tensor:
    return chain(tensor, lambda other: other.shape == tensor.shape)[0]


def _failures(review: Review) -> set[Origin | None]:
    failed = (event for event in review.of(Failed) if event.failure.fault is Fault.SHAPE)
    return {event.result.origin for event in failed}


def _may_have_more_axes(tensor: Tensor) -> bool:
    """Whether its rank rests on the guess that an operand of unknown shape added no axes."""
    links = chain(tensor, lambda other: other.has_assumed_shape and other.rank is not None)
    made = links[0].origin if tensor.has_assumed_shape else None
    return (
        made is not None
        and any(
            isinstance(value, Unknown) or (isinstance(value, Tensor) and value.rank is None)
            for value in made.inputs
        )
        and made.op in _ARITHMETIC
    )


def _is_doubtful(tensor: Tensor, in_script: bool) -> bool:
    """Empty as a placeholder that other code fills, or sliced by ends that may be negative."""
    if 0 in tensor.shape or not tensor.has_assumed_shape:
        return 0 in tensor.shape and (tensor.has_assumed_shape or not in_script)
    return any(
        factor < 0 and (bool(unknowns) or factor < -_WIDEST_WINDOW)
        for size in tensor.shape
        if isinstance(size, Symbolic)
        for unknowns, factor in size.terms
    )
