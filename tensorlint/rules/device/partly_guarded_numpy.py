"""`.numpy()` after only one of `.detach()` and `.cpu()`, where the other may be needed too.

```python
def as_array(t: torch.Tensor):
    return t.cpu().numpy()  # expect: TNS207
```

Either order works:

```python
def as_array(t: torch.Tensor):
    return t.detach().cpu().numpy()
```

Limits: opt-in, because the author who wrote one of the calls usually knew the other was needless.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules.device._conversions import guards

RULE = Rule(
    "TNS207",
    "partly-guarded-numpy",
    opt_in=True,
    fixable=True,
    unless=Shown.HOST | Shown.NO_GRAD,
    is_risk=True,
)


@RULE.on(Applied, "numpy")
def check(event: Applied, review: Review) -> Iterator[Report]:
    found = guards(event)
    if found is None or not (found.detached or found.moved):
        return
    if found.needs_detach or found.needs_cpu:
        call, risk = (
            (".detach()", "require grad") if found.needs_detach else (".cpu()", "be on a GPU")
        )
        yield Report(
            event.site,
            f"`.numpy()` on a tensor that may {risk}",
            f"call `{call}` too",
            label=repr(found.tensor),
            remedy=before_numpy(event, found.tensor, call, review),
        )
