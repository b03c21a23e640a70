"""A leaf tensor that requires grad is changed in place, which torch refuses.

Parameters are such leaves, and a slice of one counts too.

```python
layer = nn.Linear(4, 2)
layer.weight[0] = 0  # expect: TNS403
```

Do it without grad:

```python
layer = nn.Linear(4, 2)
with torch.no_grad():
    layer.weight[0] = 0
```

Limits: with no caller in sight this is a warning, since a caller may switch grad mode off, and
quiet if all the project's callers do. Private methods, and those that initialise or reset weights,
are taken to be called that way.
"""

from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.events import Failed
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._queries.failures import evidence_of
from tensorlint.rules._queries.trails import grad_trail, spelling

RULE = Rule("TNS403", "inplace-on-leaf", guard=True, unless=Shown.NO_GRAD)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.LEAF_IN_PLACE:
        return
    evidence, entry = evidence_of(event, Assumed.GRAD), event.context.entry
    name = entry.node.name if entry is not None else ""
    if evidence and (name.startswith("_") or conventions.INITIALISES.fits(name)):
        return
    leaf = event.failure.operands[0]
    yield Report(
        event.site,
        f"{spelling(event.site)} changes a leaf that requires grad in place",
        "do it under `torch.no_grad()`",
        True,
        repr(leaf),
        grad_trail(leaf),
        evidence=evidence,
    )
