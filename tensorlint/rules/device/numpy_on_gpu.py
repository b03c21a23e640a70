"""A tensor on an accelerator is converted to NumPy.

NumPy reads host memory only, so torch raises, also for the implicit conversions in NumPy,
matplotlib, scikit-learn and pandas. Such code works on a laptop and fails on the first GPU.

```python
device = "cuda" if torch.cuda.is_available() else "cpu"
counts = torch.ones(4, device=device)
print(np.median(counts))  # expect: TNS202
```

Copy it to the host first:

```python
device = "cuda" if torch.cuda.is_available() else "cpu"
counts = torch.ones(4, device=device)
print(np.median(counts.cpu()))
```

Limits: a warning where the GPU is assumed: a choice between CUDA and the CPU, something called
`device`, or a module with no caller in sight.
"""

from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.events import Failed
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules._queries.failures import (
    evidence_of,
    failure_report,
    is_chosen_by_device,
    is_under_test,
)
from tensorlint.rules._queries.trails import device_trail
from tensorlint.rules.device._conversions import conversion, unconvertible

RULE = Rule("TNS202", "numpy-on-gpu", guard=True, fixable=True, unless=Shown.HOST)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    tensor = unconvertible(event)
    if tensor is None or tensor.device is None or tensor.device.is_cpu:
        return
    if is_chosen_by_device(event, review.source):
        return
    if tensor.device.is_hearsay and is_under_test(event, conventions.ASKS_FORMAT):
        return  # `if is_numpy: out = out.numpy()` gives back what came from the host
    assumed = tensor.device.assumed
    yield failure_report(
        event,
        tensor,
        conversion(event, f"that {'may be' if assumed else 'is'} on {tensor.device}"),
        "call `.cpu()` first",
        evidence=[*evidence_of(event), *tensor.device_evidence],
        trail=device_trail(tensor),
        remedy=before_numpy(event, tensor, ".cpu()", review),
    )
