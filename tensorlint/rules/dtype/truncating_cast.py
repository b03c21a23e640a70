"""A float is cast to an integer without rounding.

The cast truncates toward zero: 254.9 becomes 254. Adding 0.5 first rounds only values that are not
negative; -1.4 gives 0.

```python
offsets = torch.randn(4) * 10
cells = (offsets + 0.5).int()  # expect: TNS306
```

Say which rounding is meant:

```python
offsets = torch.randn(4) * 10
cells = offsets.round().int()
```

Limits: opt-in, because truncation is often intended.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import REARRANGING, producer
from tensorlint.rules._queries.trails import spelling

RULE = Rule("TNS306", "truncating-cast", opt_in=True)

_WHOLE = frozenset(
    {
        "round",
        "rint",
        "floor",
        "ceil",
        "trunc",
        "floordiv",
        "sign",
        "zeros",
        "ones",
        "eye",
        "arange",
        "cast",
        "bernoulli",
    }
)


@RULE.on(Applied, "cast")
def check(event: Applied, review: Review) -> Iterator[Report]:
    source, result = event.args.get("input"), event.result
    if not isinstance(source, Tensor) or not isinstance(result, Tensor):
        return
    if not (source.dtype and source.dtype.is_float and result.dtype and result.dtype.is_integer):
        return
    maker = producer(source, REARRANGING | {"clamp"})
    if maker is None or maker.op in _WHOLE:
        return
    message = f"{spelling(event.site)} truncates toward zero"
    if maker.op == "add" and getattr(maker.arguments.get("other"), "value", None) == 0.5:
        if source.bounds is not None and source.bounds.low >= 0:
            return
        message = "adding 0.5 before a cast does not round negative values"
    yield Report(event.site, message, "round, floor or ceil first", label=repr(source))
