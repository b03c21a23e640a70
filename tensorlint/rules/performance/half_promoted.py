"""A half-precision tensor meets a float32 one, and the result is silently float32.

Everything computed from it takes twice the memory, and the next half-precision layer raises. The
usual cause is a factory without `dtype=`.

```python
x = torch.randn(8, 4, dtype=torch.bfloat16)
y = x + torch.ones(4)  # expect: TNS905
```

Make the other operand match:

```python
x = torch.randn(8, 4, dtype=torch.bfloat16)
y = x + torch.ones(4, dtype=x.dtype)
```

Limits: float32 that the code asks for by name is meant, and so is mixing under autocast.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.dtypes import BFLOAT16, FLOAT16, FLOAT32
from tensorlint.facts.lineage import Origin
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import chain
from tensorlint.rules._queries.trails import dtype_trail, spelling

RULE = Rule("TNS905", "half-promoted", opt_in=True)


@RULE.on(Applied, "add", "sub", "mul", "div", "where", "maximum", "minimum", "cat", "stack")
def check(event: Applied, review: Review) -> Iterator[Report]:
    result = event.result
    if not isinstance(result, Tensor) or result.dtype is not FLOAT32 or result.origin is None:
        return
    if event.modes.autocast is not False or event.mutated or not event.name.startswith("torch."):
        return
    operands = [value for value in result.origin.inputs if isinstance(value, Tensor)]
    half = next((tensor for tensor in operands if tensor.dtype in (FLOAT16, BFLOAT16)), None)
    single = next((tensor for tensor in operands if tensor.dtype is FLOAT32), None)
    if half is None or single is None or half.rank == 0 or single.assumed & Assumed.DTYPE:
        return
    if not _is_asked_for(chain(single, lambda other: other.dtype is FLOAT32)[0].origin):
        yield Report(
            event.site,
            f"{spelling(event.site)} promotes {half.dtype} to float32",
            f"give the other operand `dtype=torch.{half.dtype}`, or cast with `.float()` if meant",
            label=repr(single),
            trail=dtype_trail(single),
        )


def _is_asked_for(origin: Origin | None) -> bool:
    return origin is None or origin.op == "cast" or origin.arguments.get("dtype") is FLOAT32
