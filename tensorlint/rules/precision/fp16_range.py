"""A value leaves the range of float16: above 65504, or below 6e-8.

A large masking constant raises or becomes infinity, a small epsilon becomes zero, and a sum over
an image or a product of pixel coordinates overflows. The usual symptom is a NaN loss.

```python
scores = torch.randn(3, 3).half()
masked = scores.masked_fill(scores < 0, -1e9)  # expect: TNS601
scaled = scores / (scores.abs().max() + 1e-8)  # expect: TNS601
```

Ask the dtype for its limits, or compute in float32:

```python
scores = torch.randn(3, 3).half()
masked = scores.masked_fill(scores < 0, torch.finfo(scores.dtype).min)
scaled = scores.float() / (scores.float().abs().max() + 1e-8)
```

Limits: the tensor must be known to be float16, by a cast or by autocast. A mask's constant is also
reported where the project runs modules that it picks by name under float16 autocast. Sums and
products, other than a squared norm, are judged only where the range of their operands is known.
bfloat16 has float32's range.
"""

import math
from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Failed
from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT16, FLOAT32
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Value
from tensorlint.rules._core.edits import dotted_text, operand_node, written_operands
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import REARRANGING, producer
from tensorlint.rules._queries.trails import dtype_trail, subject

RULE = Rule("TNS601", "fp16-range", guard=True, fixable=True)

_HINT = "use `torch.finfo(dtype)` for limits, or compute this in float32"
_LOWERED = frozenset({"linear", "matmul", "einsum", "conv1d", "conv2d", "conv3d"})
_ROUNDS_TO_ZERO = 2.0**-25
_OVERFLOWS = 65520.0  # the first value that rounds to infinity


@RULE.on(Failed)
def check_refused(event: Failed, review: Review) -> Iterator[Report]:
    operands = event.failure.operands
    if event.failure.fault is Fault.SCALAR_OVERFLOW and operands and operands[0].dtype is FLOAT16:
        message = f"{subject(event)} {event.failure.detail}"
        yield _report(event, operands[0], message, True, _remedy(event, operands[0]))


@RULE.on(
    Applied,
    "add",
    "sub",
    "mul",
    "clamp",
    "where",
    "masked_fill",
    "fill",
    "fill_diagonal_",
    "index_fill",
    "full",
    "setitem",
    "normalize",
)
def check_constant(event: Applied, review: Review) -> Iterator[Report]:
    result = _half(event.result)
    if result is None:
        return
    for given in event.arguments.values():
        number = given.value if isinstance(given, Const) else None
        if not isinstance(number, int | float) or math.isinf(number):
            continue
        if (
            abs(number) >= _OVERFLOWS
            and event.key not in ("clamp", "normalize")
            and not _is_small(event, number)
        ):
            yield _report(event, result, f"{number:g} is beyond float16's largest value, 65504")
        elif 0 < number <= _ROUNDS_TO_ZERO and event.key in ("add", "clamp", "normalize"):
            yield _report(event, result, f"the epsilon {number:g} is 0 in float16")


@RULE.on(Applied, "masked_fill")
def check_mask_of_unknown_precision(event: Applied, review: Review) -> Iterator[Report]:
    """Under autocast a layer or a matrix product gives float16, whatever it was given."""
    tensor, number = event.args.get("input"), getattr(event.args.get("value"), "value", None)
    if not isinstance(tensor, Tensor) or not isinstance(number, int | float):
        return
    is_open = tensor.dtype is None or (tensor.dtype is FLOAT32 and tensor.assumed & Assumed.DTYPE)
    maker = producer(tensor, REARRANGING | {"div", "mul"})
    if event.context.entry is None or event.modes.autocast is not False or not is_open:
        return
    if _OVERFLOWS <= abs(number) < math.inf and maker is not None and maker.op in _LOWERED:
        if "autocast" not in event.context.entry.node.mentions:
            message = (
                f"{subject(event)} cannot store {number:g} in float16, whose largest value is 65504"
            )
            yield Report(event.site, message, _HINT, remedy=_remedy(event, tensor), needs_half=True)


@RULE.on(Applied, "mul", "square", "pow", "prod", "sum", "cast", "exp")
def check_growth(event: Applied, review: Review) -> Iterator[Report]:
    result, operand = _half(event.result), event.args.get("input")
    if result is not None and isinstance(operand, Tensor):
        if _squares_a_norm(event, operand):
            yield _report(
                event, result, "the square of a float16 norm overflows above a norm of 256"
            )
        largest = _largest(event, operand, result)
        if largest is not None and largest >= _OVERFLOWS:
            message = (
                f"{subject(event)} can reach {largest:.3g}, beyond float16's largest value, 65504"
            )
            yield _report(event, result, message)


def _squares_a_norm(event: Applied, operand: Tensor) -> bool:
    """A norm is summed in float32, so it is finite where its square is not."""
    power = event.args.get("other") or event.args.get("exponent")
    is_square = event.key == "square" or (event.key == "pow" and getattr(power, "value", 0) == 2)
    is_norm = operand.origin is not None and operand.origin.op.endswith("norm")
    return is_square and is_norm and operand.rank == 0 and operand.bounds is None


def _half(value: Value) -> Tensor | None:
    is_half = isinstance(value, Tensor) and value.dtype is FLOAT16 and value.kind is Kind.TORCH
    return value if is_half else None  # type: ignore[return-value]


def _magnitude(value: Value | None) -> float | None:
    if not isinstance(value, Tensor) or value.bounds is None:
        return None
    largest = max(abs(value.bounds.low), abs(value.bounds.high))
    return None if math.isinf(largest) else largest


def _is_small(event: Applied, factor: float) -> bool:
    largest = _magnitude(event.args.get("input"))
    return event.key == "mul" and largest is not None and largest * abs(factor) < _OVERFLOWS


def _largest(event: Applied, operand: Tensor, result: Tensor) -> float | None:
    largest = _magnitude(operand)
    if largest is None or operand.bounds is None:
        return None
    if event.key == "cast":
        return largest if operand.bounds.reached and operand.dtype is not FLOAT16 else None
    if largest >= FLOAT16.high:
        return None  # no more than the type's own range is known
    if event.key == "mul":
        other = _magnitude(event.args.get("other"))
        return None if other is None or other >= FLOAT16.high else largest * other
    if event.key == "exp":
        return math.exp(min(operand.bounds.high, 700))
    if event.key in ("square", "pow"):
        power = getattr(event.args.get("other") or event.args.get("exponent"), "value", 2)
        return largest**power if type(power) is int and 0 < power < 16 else None
    count = sizes.exact_quotient(shapes.elements(operand.shape), shapes.elements(result.shape))
    maker = producer(operand)
    if not isinstance(count, int) or (maker is not None and maker.op in ("softmax", "one_hot")):
        return None
    if event.key == "prod":
        return float(largest ** min(count, 8))
    # Values that may cancel say little; others are taken to lie midway in their range.
    return count * (operand.bounds.low + largest) / 2 if operand.bounds.low >= 0 else None


def _report(
    event: Applied | Failed,
    tensor: Tensor,
    message: str,
    certain: bool = False,
    remedy: Remedy | None = None,
) -> Report:
    steps, evidence = dtype_trail(tensor), tensor.assumed & Assumed.DTYPE
    return Report(event.site, message, _HINT, certain, repr(tensor), steps, remedy, None, evidence)


def _remedy(event: Applied | Failed, tensor: Tensor) -> Remedy | None:
    source = event.site.source
    name = dotted_text(source, operand_node(event, tensor))
    imports_torch = any(
        isinstance(node, ir.Import)
        and any(a.name.split(".")[0] == "torch" and not a.asname for a in node.names)
        for node in source.body
    )
    for node, value in written_operands(event) if name and imports_torch else ():
        if (
            isinstance(value, Const)
            and isinstance(value.value, int | float)
            and abs(value.value) > FLOAT16.high
        ):
            limit = f"torch.finfo({name}.dtype).{'min' if value.value < 0 else 'max'}"
            return Remedy(source, f"use `{limit}`", (Splice(node.start, node.end, limit),))
    return None
