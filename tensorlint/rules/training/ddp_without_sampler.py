"""A model trains under `DistributedDataParallel` from a loader with no distributed sampler.

Every process then reads the whole dataset, and with equal seeds the very same batches: more GPUs
repeat the work and add nothing.

```python
def train(model, dataset):
    model = nn.parallel.DistributedDataParallel(model)
    loader = torch.utils.data.DataLoader(dataset, batch_size=32, shuffle=True)  # expect: TNS706
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
```

Give each process its own share:

```python
def train(model, dataset):
    model = nn.parallel.DistributedDataParallel(model)
    sampler = torch.utils.data.DistributedSampler(dataset)
    loader = torch.utils.data.DataLoader(dataset, batch_size=32, sampler=sampler)
    for x, y in loader:
        F.cross_entropy(model(x), y).backward()
```

Limits: loaders for evaluation, iterable datasets and data that is split by rank some other way are
left alone.
"""

import re
from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Backward, Called, encloses
from tensorlint.facts.lineage import COLLATE
from tensorlint.facts.objects import Instance
from tensorlint.facts.values import Const
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules._queries.training import DISTRIBUTED, LOADER, is_handed

RULE = Rule("TNS706", "ddp-without-sampler")

_SPLITS_ITSELF = re.compile(
    r"(?i)\.shard\(|split_\w*by_node|partition|webdataset|streaming\s*=|rank\w*\s*::"
    r"|(data(?!parallel)\w*|subset|chunk|split)\(.*(rank|world_size)|\)\[\w*rank\]"
)
_LOCAL_SAMPLERS = tuple(
    f"torch.utils.data.{kind}Sampler" for kind in ("Random", "Sequential", "WeightedRandom")
)


@RULE.on(Called, DISTRIBUTED)
def check(event: Called, review: Review) -> Iterator[Report]:
    site = event.site.caller
    while site is not None:
        if spelling(site).endswith("prepare`"):
            return  # a framework that distributes the model shards its loaders too
        site = site.caller
    run = [e for e in (*review.before(event), *review.after(event)) if isinstance(e, Called)]
    for built in run:
        if built.name != LOADER or not encloses(built.context.branch, event.context.branch):
            continue
        if _reads_everything(built) and _is_for_training(built, run, review):
            if not any(is_handed(other, built.result) and "prepare" in other.name for other in run):
                yield Report(
                    built.site,
                    "every process reads the whole dataset: the loader has no distributed sampler",
                    "pass `sampler=DistributedSampler(dataset)`, and call its `set_epoch`",
                    trail=[Step(event.site, "the model is distributed here")],
                )


def _reads_everything(built: Called) -> bool:
    given, dataset = built.arguments, built.arguments.get(0, "dataset")
    if given.more_keywords or given.more_positional or given.get(4, "batch_sampler"):
        return False
    if isinstance(dataset, Instance) and dataset.cls is not None:
        source = dataset.cls.members.source
        text = source.text_of(dataset.cls.node)
        if dataset.cls.member("__iter__") or "rank" in text or "shard" in text:
            return False
    sampler = given.get(3, "sampler")
    # A sampler that is None here is chosen by some setting.
    is_local = sampler is None or getattr(sampler.origin, "name", "") in _LOCAL_SAMPLERS
    return is_local and not _SPLITS_ITSELF.search(built.site.source.text)


def _is_for_training(built: Called, run: list[Called], review: Review) -> bool:
    starts = [
        event.site
        for event in run
        if event.name == f"{LOADER}.__iter__" and event.arguments.get(0) is built.result
    ]
    if not starts:
        shuffle = built.arguments.get(2, "shuffle")
        return isinstance(shuffle, Const) and shuffle.value is True
    for backward in review.of(Backward):
        for loop in (each.site for each in backward.context.loops):
            if isinstance(loop.node, ir.For):
                header = loop.node.iterable
                if any(
                    start.source is loop.source and header.start <= start.node.start < header.end
                    for start in starts
                ):
                    return True
        origins = (value.origin for value in ancestors(backward.loss))
        if any(o is not None and o.op == COLLATE and o.site in starts for o in origins):
            return True
    return False
