"""A tensor is moved and cast in two calls, which makes a whole copy in between.

```python
def prepare(x: torch.Tensor, device):
    return x.to(device).to(torch.float16)  # expect: TNS901
```

One call does both:

```python
def prepare(x: torch.Tensor, device):
    return x.to(device, torch.float16)
```

Limits: `to` casts on the CPU side of a transfer. Moving small integers first and widening them on
the GPU sends fewer bytes, so that order is left alone where the dtypes show it.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.performance._casts import conversion, goes_to_cpu, written_inline

RULE = Rule("TNS901", "chained-conversion", opt_in=True, fixable=True)


@RULE.on(Applied, "cast")
def check(event: Applied, review: Review) -> Iterator[Report]:
    second = conversion(event)
    made = second and written_inline(second, review)
    first = conversion(made)
    if second is None or made is None or first is None or first.changes == second.changes:
        return
    if goes_to_cpu(event) or not isinstance(event.result, Tensor):
        return
    before, after = first.input.dtype, event.result.dtype
    if first.changes == "device" and before and after and before.bits < after.bits:
        return
    if before is not None and before is after:
        return  # the cast copies nothing
    move, cast = (first, second) if first.changes == "device" else (second, first)
    source, merged = event.site.source, f"to({move.target}, {cast.target})"
    start = first.call.func.end - len(getattr(first.call.func, "attr", ""))
    between = source.text[first.call.end : second.call.func.end]
    remedy = None
    if ")" not in between and "#" not in source.text[start : second.call.end]:
        if cast.target in source.text or "import torch\n" in source.text:
            remedy = Remedy(source, "convert once", (Splice(start, second.call.end, merged),))
    yield Report(
        event.site,
        "the tensor is copied twice: once to move it, and once to cast it",
        f"call `.{merged}`",
        remedy=remedy,
    )
