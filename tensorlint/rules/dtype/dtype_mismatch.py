"""An op is given a dtype that it rejects.

Layers and matmul do not promote: uint8 images, integer features and float16 inputs all raise in a
float32 layer. So do float indices or class labels, and the `mean` of integers or bools.

```python
predicted, labels = torch.tensor([0, 2, 1]), torch.tensor([0, 1, 1])
accuracy = (predicted == labels).mean()  # expect: TNS303
```

Cast explicitly:

```python
predicted, labels = torch.tensor([0, 2, 1]), torch.tensor([0, 1, 1])
accuracy = (predicted == labels).float().mean()
```

Limits: float types may mix under autocast, so with no caller in sight that is not reported. An
argument that meets an integer kernel or class weights is assumed to be float32, and an unknown
divisor to be a number. Both give a warning.
"""

from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.events import Failed, Supposed
from tensorlint.facts.dtypes import FLOAT32, FLOAT64
from tensorlint.facts.evidence import Basis
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.rules._core.report import Mistake, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import (
    dtype_mistakes,
    evidence_of,
    failure_report,
    is_guarded,
)
from tensorlint.rules._queries.lineage import chain, is_outside_torch, made_at
from tensorlint.rules._queries.supposed import is_ordinary
from tensorlint.rules._queries.trails import dtype_trail, subject

RULE = Rule("TNS303", "dtype-mismatch", guard=True)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    operands = event.failure.operands
    if event.failure.fault is not Fault.DTYPE or not operands:
        return
    evidence = evidence_of(event, Assumed.DTYPE)
    mixes_floats = len(operands) > 1 and all(o.dtype and o.dtype.is_float for o in operands)
    if mixes_floats and event.context.entry is not None:
        # The caller may use autocast, or have cast the module.
        is_guess = any(why.basis is not Basis.RECORDED for why in evidence)
        if is_guess or (event.context.module and all(o.dtype is not FLOAT64 for o in operands)):
            return
    if (operands[0].assumed & Assumed.DTYPE).is_guess and is_outside_torch(_root(operands[0])):
        return  # a table's columns are only usually floats: these may be ids
    if event.context.speculative or is_guarded(event, conventions.ASKS_DTYPE, review.source):
        return
    yield failure_report(
        event,
        operands[0],
        f"{subject(event)} {event.failure.detail}",
        "cast it to the dtype that the op needs",
        evidence=evidence,
        trail=[step for operand in operands[:2] for step in dtype_trail(operand)],
    )._replace(
        mistake=None if mixes_floats else Mistake("dtype", _root(operands[0]).origin),
        follows_from=[each for operand in operands for each in dtype_mistakes(operand)],
        operands_from=made_at(_root(each) for each in operands if not each.is_parameter),
    )


@RULE.on(Supposed)
def check_beside_unknown(found: Supposed, review: Review) -> Iterator[Report]:
    operands = found.event.failure.operands
    if all(each.dtype is not FLOAT64 for each in operands):  # which is TNS302's
        if any(each.dtype is FLOAT32 and is_ordinary(found, each, review) for each in operands):
            yield from check(found.event, review)


def _root(operand: Tensor) -> Tensor:
    return chain(operand, lambda other: other.dtype is operand.dtype)[0]
