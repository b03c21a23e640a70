"""A bfloat16 or float8 tensor is converted to NumPy, which has no such type.

```python
logits = torch.ones(2, dtype=torch.bfloat16)
print(logits.numpy())  # expect: TNS204
```

Widen it in torch first; `astype` on the array comes too late:

```python
logits = torch.ones(2, dtype=torch.bfloat16)
print(logits.float().numpy())
```

Limits: a dtype that comes from a checkpoint or a configuration file is unknown.
"""

from collections.abc import Iterator

from tensorlint.events import Failed
from tensorlint.facts.dtypes import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2
from tensorlint.facts.tensor import Assumed
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import before_numpy
from tensorlint.rules._queries.failures import evidence_of, failure_report
from tensorlint.rules._queries.trails import dtype_trail
from tensorlint.rules.device._conversions import conversion, unconvertible

RULE = Rule("TNS204", "numpy-unsupported-dtype", guard=True, fixable=True)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    tensor = unconvertible(event)
    if tensor is not None and tensor.dtype in (BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2):
        yield failure_report(
            event,
            tensor,
            conversion(event, f"of {tensor.dtype}, which NumPy lacks"),
            "call `.float()` first",
            evidence=evidence_of(event, Assumed.DTYPE),
            trail=dtype_trail(tensor),
            remedy=before_numpy(event, tensor, ".float()", review),
        )
