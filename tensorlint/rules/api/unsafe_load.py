"""`torch.load` can run code from the file that it reads.

Unpickling runs whatever the file says, so a downloaded checkpoint can take over the machine. Before
torch 2.6 every `torch.load(path)` does that, and is reported. From 2.6 only a call with its own
`pickle_module` does:

```python
import pickle

state = torch.load("model.pt", pickle_module=pickle)  # expect: TNS803
```

Allow tensors and plain containers only. The fix adds the argument, and is unsafe because a file
that holds other objects then fails to load.

```python
state = torch.load("model.pt", weights_only=True)
```

Limits: `weights_only=False` is taken to say that the file is trusted. Nothing is reported before
torch 1.13, which has no such argument.
"""

from collections.abc import Iterator

from tensorlint.events import Referenced
from tensorlint.rules._core.edits import add_keyword
from tensorlint.rules._core.report import Remedy, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.api._arguments import keyword, may_pass
from tensorlint.rules.api._guards import is_guarded
from tensorlint.rules.api._names import applies

RULE = Rule("TNS803", "unsafe-load", fixable=True)


@RULE.on(Referenced, "torch.load", "torch.serialization.load")
def check(event: Referenced, review: Review) -> Iterator[Report]:
    call, source = event.call, review.source
    if call is None or not applies("1.13", review):
        return
    if may_pass(call, "weights_only", review) or is_guarded(source, call, "weights_only"):
        return
    has_own_pickle = len(call.args) > 2 or keyword(call, "pickle_module") is not None
    if applies("2.6", review) and not has_own_pickle:
        return
    cause = "when given a `pickle_module`" if has_own_pickle else "before torch 2.6"
    splice = None if has_own_pickle else add_keyword(source, call, "weights_only=True")
    yield Report(
        event.site,
        f"`torch.load` can run code from the file {cause}",
        "pass `weights_only=True`, or `weights_only=False` if the file is trusted",
        remedy=splice and Remedy(source, "pass `weights_only=True`", (splice,)),
        node=call,
    )
