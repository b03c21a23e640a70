"""A `DataLoader` with no workers feeds a GPU.

The training process then reads and decodes each batch itself, while the GPU waits.

```python
def train(model, dataset):
    loader = torch.utils.data.DataLoader(dataset, batch_size=64)  # expect: TNS908
    for x, y in loader:
        F.cross_entropy(model(x.cuda()), y.cuda()).backward()
```

Let worker processes load ahead:

```python
def train(model, dataset):
    loader = torch.utils.data.DataLoader(dataset, batch_size=64, num_workers=4, pin_memory=True)
    for x, y in loader:
        F.cross_entropy(model(x.cuda()), y.cuda()).backward()
```

Limits: a `TensorDataset` or a list is in memory already, and is left alone. The loader counts as
feeding a GPU when the same run goes on to move something to one.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Called, Event
from tensorlint.facts.devices import device_of
from tensorlint.facts.objects import Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const, Seq, Value
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS908", "loader-without-workers", opt_in=True)

_DATA = "torch.utils.data"


@RULE.on(Called, f"{_DATA}.DataLoader")
def check(event: Called, review: Review) -> Iterator[Report]:
    given = event.arguments
    workers = given.get(5, "num_workers") or Const(0)
    if given.more_keywords or not isinstance(workers, Const) or workers.value != 0:
        return
    written = (k.value for k in getattr(event.site.node, "keywords", ()) if k.name == "num_workers")
    if not all(isinstance(node, ir.Constant) for node in written):
        return  # a setting, which happens to be 0 here
    if _is_in_memory(given.get(0, "dataset")):
        return
    move = next(filter(_moves_to_gpu, review.after(event)), None)
    if move is not None:
        yield Report(
            event.site,
            "this loader has no workers, so the GPU waits while each batch is loaded",
            "pass `num_workers=4` or so, and `pin_memory=True`",
            trail=[Step(move.site, "a GPU is used here")],
        )


def _is_in_memory(dataset: Value | None) -> bool:
    if isinstance(dataset, Instance):
        return dataset.library == f"{_DATA}.TensorDataset"
    return isinstance(dataset, Seq | Tensor)


def _moves_to_gpu(event: Event) -> bool:
    if isinstance(event, Applied) and event.key == "cast":
        return isinstance(event.result, Tensor) and event.result.on_accelerator
    if isinstance(event, Called) and event.name == "torch.nn.Module.to":
        devices = map(device_of, event.arguments.values())
        return any(device is not None and not device.is_cpu for device in devices)
    return isinstance(event, Called) and event.name == "torch.nn.Module.cuda"
