"""A flipped array is given to torch, or a tensor is sliced with a negative step.

NumPy flips by giving a view a negative stride. torch has no negative strides, and raises.

```python
image = np.zeros((8, 8, 3), dtype=np.float32)
rgb = torch.from_numpy(image[:, :, ::-1])  # expect: TNS102
```

Copy the array first; on a tensor, use `flip`:

```python
image = np.zeros((8, 8, 3), dtype=np.float32)
rgb = torch.from_numpy(image[:, :, ::-1].copy())
bgr = rgb.flip(-1)
```

Limits: an array that is flipped on only some paths gives a warning.
"""

from collections.abc import Iterator

from tensorlint.events import Failed
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed, Kind
from tensorlint.rules._core.edits import add_method, operand_node
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of, failure_report
from tensorlint.rules._queries.trails import subject, trail

RULE = Rule("TNS102", "negative-stride", guard=True, fixable=True)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.NEGATIVE_STRIDE:
        return
    operand = event.failure.operands[0]
    if operand.kind is not Kind.NUMPY:
        message = "a tensor cannot be sliced with a negative step"
        if operand.is_torch:  # what is only presumed a tensor may be a list
            yield Report(event.site, message, "use `torch.flip`", True, repr(operand))
        return
    yield failure_report(
        event,
        operand,
        f"{subject(event)} gets an array with a negative stride",
        "add `.copy()` after the flip",
        evidence=evidence_of(event, Assumed.LAYOUT),
        trail=trail(operand, lambda other: other.flipped, "flips it without copying"),
        remedy=add_method(event.site, operand_node(event, operand), ".copy()"),
    )
