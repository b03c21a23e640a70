"""A tensor is created on the CPU only to be moved to a device.

That fills host memory, copies it across, and makes the host wait for the copy.

```python
def start(device):
    return torch.zeros(64, 512).to(device)  # expect: TNS906
```

Create it where it is needed:

```python
def start(device):
    return torch.zeros(64, 512, device=device)
```

Limits: the fix is unsafe because each device draws other random numbers from the same seed.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.rules._core.edits import add_keyword
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.performance._casts import conversion, goes_to_cpu, written_inline

RULE = Rule("TNS906", "created-then-moved", opt_in=True, fixable=True)

_FACTORIES = frozenset(
    f"torch.{name}"
    for name in (
        *("zeros", "ones", "empty", "full", "eye", "arange", "linspace", "logspace"),
        *("rand", "randn", "randint", "randperm", "hann_window", "hamming_window"),
    )
)
# With these, where the tensor is made is a choice.
_PLACING = frozenset({None, "device", "generator", "pin_memory", "out"})


@RULE.on(Applied, "cast")
def check(event: Applied, review: Review) -> Iterator[Report]:
    move = conversion(event)
    if move is None or move.changes != "device" or goes_to_cpu(event):
        return
    made, call, source = written_inline(move, review), move.receiver, event.site.source
    if made is None or made.name not in _FACTORIES or not isinstance(call, ir.Call):
        return
    if any(given.name in _PLACING for given in call.keywords):
        return
    keyword = f"device={move.target}"
    added, tail = add_keyword(source, call, keyword), source.text[call.end : move.call.func.end]
    remedy = None
    if added is not None and ")" not in tail and "#" not in tail:
        remedy = Remedy(source, f"pass `{keyword}`", (added, Splice(call.end, move.call.end, "")))
    yield Report(
        event.site,
        f"`{made.name}` fills CPU memory that is then copied to the device",
        f"pass `{keyword}` to it",
        remedy=remedy,
    )
