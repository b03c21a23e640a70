"""An array of unknown dtype reaches a layer with no cast on the way.

It works while the file or the caller happens to supply float32, and raises on float64.

```python
x = torch.from_numpy(np.load("features.npy"))
y = nn.Linear(4, 2)(x)  # expect: TNS307
```

Cast where the data enters torch:

```python
x = torch.from_numpy(np.load("features.npy")).float()
y = nn.Linear(4, 2)(x)
```

Limits: opt-in, because the data is usually right.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import chain
from tensorlint.rules._queries.trails import name_of, subject

RULE = Rule("TNS307", "unchecked-from-numpy", opt_in=True)


@RULE.on(Applied, "linear", "conv1d", "conv2d", "conv3d", "lstm", "gru", "rnn", "model")
def check(event: Applied, review: Review) -> Iterator[Report]:
    tensor = event.args.get("input")
    if not isinstance(tensor, Tensor) or tensor.dtype is not None:
        return
    previous = None
    for link in chain(tensor, lambda other: other.dtype is None)[::-1]:
        origin = link.origin
        if origin is None or origin.op in ("cast", "<model>"):
            return
        if origin.op == "from_numpy" or link.kind in (Kind.NUMPY, Kind.PANDAS):
            entered = origin if origin.op == "from_numpy" or previous is None else previous
            yield Report(
                event.site,
                f"an array of unknown dtype reaches {subject(event)}",
                "add `.float()` where the data enters torch",
                label=repr(tensor),
                trail=[Step(entered.site, f"{name_of(entered)} keeps the array's dtype")],
            )
            return
        previous = origin
