"""A float tensor enters a quantized module, or a quantized tensor an op with no kernel for it.

Both raise, and only once the model is converted: the float model and the prepared one run.

```python
q = torch.quantize_per_tensor(torch.rand(4), 0.1, 0, torch.quint8)
y = q + q  # expect: TNS605
```

Put a `QuantStub` before the first layer, do arithmetic with `FloatFunctional`, and dequantize
before any other op:

```python
q = torch.quantize_per_tensor(torch.rand(4), 0.1, 0, torch.quint8)
y = q.dequantize() + q.dequantize()
```

Limits: this is about the eager mode of `torch.ao.quantization`. The linter must see `prepare`,
`convert` and then a call of the model. The guard names the operand when such an op fails.
"""

from collections.abc import Iterator

from tensorlint.events import Called, Failed, Staged
from tensorlint.facts.failure import Fault
from tensorlint.facts.tensor import Assumed
from tensorlint.rules._core.edits import add_method, operand_node
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import evidence_of, failure_report
from tensorlint.rules._queries.trails import dtype_trail, subject

RULE = Rule("TNS605", "quantized-op", guard=True, fixable=True)

_FUNCTIONAL = frozenset({"add", "mul", "matmul"})


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.QUANTIZED or _may_be_fused(event, review):
        return
    (operand,) = event.failure.operands
    trail, remedy = dtype_trail(operand), None
    if not operand.is_quantized:
        hint = "pass it through a `QuantStub` first, or set this layer's `qconfig` to None"
        steps = (step for step in review.of(Staged) if step.step == "convert")
        trail += (
            Step(s.site, "the layer is quantized here") for s in steps if event.layer in s.layers
        )
    elif event.key in _FUNCTIONAL and event.context.module is not None:
        hint = f"use `FloatFunctional().{event.key}`, kept as an attribute of the module"
    elif event.layer is not None:
        hint = "put a `DeQuantStub` before this layer"
    else:
        hint = "call `.dequantize()` for the values, or `.int_repr()` for the integers"
        remedy = add_method(event.site, operand_node(event, operand), ".dequantize()")
    yield failure_report(
        event,
        operand,
        f"{subject(event)} {event.failure.detail}",
        hint,
        evidence=evidence_of(event, Assumed.DTYPE),
        trail=trail,
        remedy=remedy,
    )


def _may_be_fused(event: Failed, review: Review) -> bool:
    """Fusing folds a batch norm into the layer before it."""
    if event.key != "batch_norm":
        return False
    steps = (other for other in review.before(event) if isinstance(other, Called | Staged))
    return any("fuse" in (s.step if isinstance(s, Staged) else s.name) for s in steps)
