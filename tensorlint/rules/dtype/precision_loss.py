"""A cast loses values that the code is known to hold.

float32 holds integers exactly only up to 2^24, float16 up to 2^11 and bfloat16 up to 2^8, so larger
ids, timestamps and positions collide. A narrower integer type wraps. Fractions between -1 and 1
all become 0 as integers.

```python
ids = torch.tensor([16_777_217, 16_777_219]).float()  # expect: TNS304
pixels = torch.rand(8, 8).to(torch.uint8)  # expect: TNS304
```

Use a type that is wide enough, or scale first:

```python
ids = torch.tensor([16_777_217, 16_777_219]).double()
pixels = (torch.rand(8, 8) * 255).to(torch.uint8)
```

Limits: the range must follow from literals, factories or bounded functions. The runtime guard
checks real values.
"""

from collections.abc import Iterator

from tensorlint.events import Applied, Failed
from tensorlint.facts.dtypes import EXACT_INTEGERS, FLOAT16, FLOAT32, DType
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Bounds, Tensor
from tensorlint.facts.values import Const, Seq, Value
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.lineage import REARRANGING, producer
from tensorlint.rules._queries.trails import spelling, subject, trail

RULE = Rule("TNS304", "precision-loss", guard=True)

_FRACTIONAL = frozenset(
    {
        "sigmoid",
        "softmax",
        "tanh",
        "sin",
        "cos",
        "rand",
        "rand_like",
        "random",
        "div",
        "linspace",
        "ToTensor",
        "to_tensor",
    }
)
_PASSING = REARRANGING | {"cast", "tensor", "clamp"}


@RULE.on(Applied, "cast", "tensor", "array", "setitem", "arange")
def check(event: Applied, review: Review) -> Iterator[Report]:
    result = event.result
    if not isinstance(result, Tensor) or result.dtype is None:
        return
    given = event.args.get("value") if event.key == "setitem" else next(iter(event.args.values()))
    if isinstance(given, Seq) and given.type == "tuple" and given.length == 1 and given.items:
        given = given.items[0]  # `torch.Tensor(*data)`
    source = _counted(event) if event.key == "arange" else given
    loss = None if source is None else _loss(source, result.dtype, event)
    if loss is None or (
        event.key != "cast" and not event.name.startswith("torch.") and event.key != "setitem"
    ):
        return
    steps = []
    if isinstance(source, Tensor):
        steps = trail(source, lambda other: other.bounds == source.bounds, "gives these values")
    hint = "scale or round first, or keep a type that holds the values"
    yield Report(event.site, f"{spelling(event.site)} {loss}", hint, False, "", steps)


@RULE.on(Failed)
def check_scalar(event: Failed, review: Review) -> Iterator[Report]:
    operands = event.failure.operands
    if event.failure.fault is Fault.SCALAR_OVERFLOW and not (
        operands and operands[0].dtype is FLOAT16
    ):
        message = f"{subject(event)} {event.failure.detail}"
        yield Report(event.site, message, "use a wider dtype", True, evidence=evidence_of(event))


def _counted(event: Applied) -> Value | None:
    """The end of an `arange` in whole numbers."""
    given = event.arguments.positional
    numbers = [
        v.value for v in given if isinstance(v, Const) and type(v.value) is int and not v.assumed
    ]
    return Const(max(numbers) - 1) if 0 < len(numbers) == len(given) < 3 else None


def _integers(source: Value) -> Bounds | None:
    if isinstance(source, Tensor):
        bounds = source.bounds
        if bounds is None or source.dtype is None or not source.dtype.is_integer:
            return None
        is_all_large = bounds.low > EXACT_INTEGERS[FLOAT32]  # so any part of them will do
        return bounds if bounds.reached or is_all_large else None
    values = [getattr(item, "value", None) for item in values_in(source)]
    numbers = [value for value in values if type(value) is int]
    return (
        Bounds(min(numbers), max(numbers), True)
        if numbers and len(numbers) == len(values)
        else None
    )


def _loss(source: Value, target: DType, event: Applied) -> str | None:
    whole = _integers(source)
    if whole is not None:
        extreme = int(max(whole.low, whole.high, key=abs))
        if target.is_integer and isinstance(source, Tensor):
            if whole.low < target.low or whole.high > target.high:
                return f"wraps values from {whole.low:.0f} to {whole.high:.0f} around in {target}"
        limit = EXACT_INTEGERS.get(target)
        is_lone = event.key != "arange" and (
            whole.low == whole.high or not isinstance(source, Tensor)
        )
        # A round number written as an integer is a magnitude, not an id.
        if limit is not None and limit < abs(extreme) and not (is_lone and extreme % 2 == 0):
            if event.key != "setitem" or isinstance(source, Tensor):
                return f"rounds integers up to {extreme}; {target} is exact only up to {limit}"
    if isinstance(source, Tensor) and target.is_integer and source.bounds is not None:
        maker = producer(source, _PASSING)
        is_float = source.dtype is None or source.dtype.is_float
        is_fraction = is_float and maker is not None and maker.op in _FRACTIONAL
        if is_fraction and source.bounds.low >= -1 and source.bounds.high <= 1:
            return f"truncates values between -1 and 1 to 0 in {target}"
    return None
