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
`device`, a module with no caller in sight, or a detached tensor in a file that uses a GPU. A test
gets a GPU only by choosing one.
"""

from collections.abc import Iterator

from tensorlint import conventions
from tensorlint.events import Failed, Supposed
from tensorlint.facts.evidence import Basis
from tensorlint.facts.lineage import PYTHON, Cut
from tensorlint.facts.tensor import Tensor
from tensorlint.mentions import dotted_name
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
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.supposed import is_ordinary
from tensorlint.rules._queries.trails import device_trail
from tensorlint.rules.device._conversions import NUMPY_METHOD, conversion, unconvertible

RULE = Rule("TNS202", "numpy-on-gpu", guard=True, fixable=True, unless=Shown.HOST)

_ARITHMETIC = frozenset({PYTHON, "add", "sub", "mul", "div", "pow"})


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
    if assumed and assumed.basis is Basis.MODULE and _is_meant_for_numpy(event, tensor):
        return
    yield failure_report(
        event,
        tensor,
        conversion(event, f"that {'may be' if assumed else 'is'} on {tensor.device}"),
        "call `.cpu()` first",
        evidence=[*evidence_of(event), *tensor.device_evidence],
        trail=device_trail(tensor),
        remedy=before_numpy(event, tensor, ".cpu()", review),
    )


def _is_meant_for_numpy(event: Failed, tensor: Tensor) -> bool:
    """A further argument that goes to NumPy as it is, or after plain arithmetic."""
    entry = event.context.entry
    if entry is None or event.name == NUMPY_METHOD:
        return False
    steps = [value.origin for value in ancestors(tensor) if value.origin]
    given = {step.site.node for step in steps if step.op not in _ARITHMETIC}
    return bool(given) and given <= set(entry.node.parameters[2:])


@RULE.on(Supposed)
def check_unplaced(found: Supposed, review: Review) -> Iterator[Report]:
    """What needs `.detach()` comes out of a model, and is where the model is."""
    tensor = unconvertible(found.event)
    if tensor is None or not is_ordinary(found, tensor, review):
        return
    past = (value.origin for value in ancestors(tensor, lambda step: len(step.inputs) == 1))
    receiver = getattr(getattr(found.site.node, "func", None), "value", None)
    is_of_weight = dotted_name(receiver).endswith((".weight.data", ".bias.data"))
    if is_of_weight or any(step and step.cut is Cut.DETACH for step in past):
        yield from check(found.event, review)
