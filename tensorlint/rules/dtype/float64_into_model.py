"""float64 from NumPy or pandas reaches a float32 layer, matmul or loss.

NumPy's default is float64 and torch's is float32. `from_numpy`, `torch.tensor` and a `DataLoader`
keep the float64, and the first layer raises, often far from where the data was loaded.

```python
model = nn.Linear(4, 2)
x = torch.from_numpy(np.random.randn(3, 4))
y = model(x)  # expect: TNS302
```

Cast where the data enters torch:

```python
model = nn.Linear(4, 2)
x = torch.from_numpy(np.random.randn(3, 4)).float()
y = model(x)
```

Limits: a model that is not in sight is assumed to be float32, and so is an argument that meets a
float64 kernel. Both give a warning. Arrays from `np.load` or unknown code have no known
dtype; TNS307 covers those.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Failed, Supposed
from tensorlint.facts.dtypes import FLOAT32, FLOAT64
from tensorlint.facts.failure import Fault
from tensorlint.facts.lineage import COLLATE, Site
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.mentions import last_name
from tensorlint.rules._core.edits import add_method, operand_node
from tensorlint.rules._core.report import Mistake, Remedy, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.failures import dtype_mistakes, evidence_of, failure_report
from tensorlint.rules._queries.lineage import ancestors, chain, is_outside_torch, made_at
from tensorlint.rules._queries.supposed import is_ordinary
from tensorlint.rules._queries.trails import dtype_trail, subject

RULE = Rule("TNS302", "float64-into-model", guard=True, fixable=True)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    history = _leaked_float64(event)
    if not history:
        return
    tensor = history[-1]
    wanted = next(o.dtype for o in event.failure.operands if o.dtype not in (None, tensor.dtype))
    entered = next((link for link in history if not is_outside_torch(link)), tensor)
    noun = (
        "layer"
        if event.layer is not None and event.key != "model"
        else "model"
        if event.layer
        else "op"
    )
    yield failure_report(
        event,
        tensor,
        f"float64 tensor reaches {wanted} {noun} {subject(event)}",
        "add `.float()` where the data enters torch",
        evidence=evidence_of(event, Assumed.DTYPE),
        trail=dtype_trail(tensor),
        remedy=_remedy(event, tensor, entered, review) if wanted is FLOAT32 else None,
    )._replace(
        mistake=Mistake("dtype", tensor.origin),
        follows_from=dtype_mistakes(tensor),
        operands_from=made_at([entered]),
        written_at=_asked_for(history),
    )


@RULE.on(Supposed)
def check_beside_unknown(found: Supposed, review: Review) -> Iterator[Report]:
    others = (each for each in found.event.failure.operands if each.dtype is FLOAT32)
    if (other := next(others, None)) is None or not is_ordinary(found, other, review):
        return
    if all(getattr(value, "dtype", None) is not FLOAT64 for value in ancestors(other)):
        yield from check(found.event, review)


def _asked_for(history: list[Tensor]) -> Site | None:
    """A cast such as `.astype(float)`. Float64 that nobody asked for may suit other uses."""
    made = history[0].origin
    is_cast = made is not None and (made.op == "cast" or made.name.endswith(".astype"))
    return made.site if made is not None and is_cast else None


def _remedy(event: Failed, tensor: Tensor, entered: Tensor, review: Review) -> Remedy | None:
    origin = entered.origin
    made = review.event_of(origin) if origin is not None else None
    if made is not None and made.site.source is review.source and not entered.grad:
        node = made.site.node
        # `map(torch.as_tensor, ...)` has no call of its own to add to.
        if isinstance(node, ir.Call) and last_name(node.func) == made.name.rpartition(".")[2]:
            return add_method(made.site, node, ".float()")
    return add_method(event.site, operand_node(event, tensor), ".float()")


def _leaked_float64(event: Failed) -> list[Tensor]:
    """The float64 operand's history, oldest first; empty if that is not what failed."""
    operands = event.failure.operands
    if event.failure.fault is not Fault.DTYPE:
        return []
    if not any(
        o.dtype is not FLOAT64 and o.dtype is not None and o.dtype.is_float for o in operands
    ):
        return []
    for operand in operands:
        if operand.dtype is FLOAT64:
            history = chain(operand, lambda other: other.dtype is FLOAT64)
            root = history[0]
            if is_outside_torch(root) or (root.origin is not None and root.origin.op == COLLATE):
                return history
    return []
