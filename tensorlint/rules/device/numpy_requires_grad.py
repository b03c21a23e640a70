"""A tensor that requires grad is converted to NumPy.

NumPy cannot record gradients, so torch raises. The conversion is often implicit: NumPy functions,
matplotlib, scikit-learn and pandas all convert what they are given, lists of tensors included.

```python
model = nn.Linear(4, 1)
scores = model(torch.randn(8, 4))
print(np.round(scores.numpy(), 2))  # expect: TNS201
```

Detach it, or compute it without grad. If the result should train the model, use torch's own
function instead of NumPy's:

```python
model = nn.Linear(4, 1)
scores = model(torch.randn(8, 4))
print(np.round(scores.detach().numpy(), 2))
with torch.no_grad():
    print(model(torch.randn(8, 4)).numpy())
```

Limits: for a model that is not in sight this is a warning, which assumes that its parameters need
grad and that no caller has switched grad mode off.
"""

from collections.abc import Iterator

from tensorlint.events import Failed
from tensorlint.facts.tensor import Assumed
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules._queries.failures import evidence_of, failure_report
from tensorlint.rules._queries.gradients import reaches_loss
from tensorlint.rules._queries.trails import grad_trail
from tensorlint.rules.device._conversions import conversion, unconvertible

RULE = Rule("TNS201", "numpy-requires-grad", guard=True, fixable=True, unless=Shown.NO_GRAD)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    tensor = unconvertible(event)
    if tensor is None or not tensor.grad or not event.modes.grad:
        return
    is_trained = reaches_loss(review, event.result)
    yield failure_report(
        event,
        tensor,
        conversion(event, "that requires grad"),
        "this value goes on to a loss: compute it with torch's functions"
        if is_trained
        else "call `.detach()` first, or compute it under `torch.no_grad()`",
        evidence=evidence_of(event, Assumed.GRAD),
        trail=grad_trail(tensor),
        remedy=None if is_trained else before_numpy(event, tensor, ".detach()", review),
    )
