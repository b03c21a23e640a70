"""`.numpy()` on a torch tensor of unknown origin, with neither `.detach()` nor `.cpu()`.

It raises as soon as a caller passes a tensor that requires grad or lives on a GPU.

```python
def as_array(t: torch.Tensor):
    return t.numpy()  # expect: TNS203
```

Both calls cost nothing where they are not needed:

```python
def as_array(t: torch.Tensor):
    return t.detach().cpu().numpy()
```

Limits: always a warning; it shows a risk, not a fault. Values not known to be torch tensors
(TensorFlow has `.numpy()` too) are left alone. TNS207 covers a tensor with only one of the calls.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules.device._conversions import guards

RULE = Rule("TNS203", "unguarded-numpy", fixable=True)


@RULE.on(Applied, "numpy")
def check(event: Applied, review: Review) -> Iterator[Report]:
    found = guards(event)
    if found is None or found.detached or found.moved:
        return
    calls = ".detach().cpu()" if found.needs_detach else ".cpu()"
    yield Report(
        event.site,
        "`.numpy()` on a tensor that may require grad or be on a GPU"
        if found.needs_detach
        else "`.numpy()` on a tensor that may be on a GPU",
        f"call `{calls}` first",
        label=repr(found.tensor),
        remedy=before_numpy(event, found.tensor, calls, review),
    )
