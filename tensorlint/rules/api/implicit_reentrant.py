"""`checkpoint` is called without `use_reentrant`.

torch warns, and falls back on the reentrant form. That form gives the layers inside no gradient at
all unless an input needs one, and works with neither `autograd.grad` nor keyword arguments.

```python
from torch.utils.checkpoint import checkpoint

y = checkpoint(nn.Linear(4, 4), torch.randn(2, 4))  # expect: TNS804
```

Choose; the fix picks the form that torch recommends:

```python
from torch.utils.checkpoint import checkpoint

y = checkpoint(nn.Linear(4, 4), torch.randn(2, 4), use_reentrant=False)
```

Limits: nothing is reported before torch 2.1, which does not ask for the argument.
"""

from collections.abc import Iterator

from tensorlint.events import Referenced
from tensorlint.rules._core.edits import add_keyword
from tensorlint.rules._core.report import Remedy, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.api._arguments import keyword
from tensorlint.rules.api._guards import is_guarded
from tensorlint.rules.api._names import applies

RULE = Rule("TNS804", "implicit-reentrant", fixable=True)

_CHECKPOINT = "torch.utils.checkpoint.checkpoint"
_SEQUENTIAL = f"{_CHECKPOINT}_sequential"


@RULE.on(Referenced, _CHECKPOINT, _SEQUENTIAL)
def check(event: Referenced, review: Review) -> Iterator[Report]:
    call, source = event.call, review.source
    if call is None or not applies("2.1", review) or keyword(call, "use_reentrant"):
        return
    # The reentrant form takes no other keywords, so a `**` is there to carry this one.
    if any(given.name is None for given in call.keywords):
        return
    if (event.name == _SEQUENTIAL and len(call.args) > 3) or is_guarded(
        source, call, "use_reentrant"
    ):
        return
    splice = add_keyword(source, call, "use_reentrant=False")
    yield Report(
        event.site,
        f"`{event.name.rpartition('.')[2]}` is called without `use_reentrant`",
        "pass `use_reentrant=False`",
        remedy=splice and Remedy(source, "pass `use_reentrant=False`", (splice,)),
        node=call,
    )
