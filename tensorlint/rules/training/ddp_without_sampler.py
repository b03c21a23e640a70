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

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Backward, Called, encloses
from tensorlint.facts.lineage import COLLATE
from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.values import Const, Value
from tensorlint.mentions import file_names, last_name, names_in
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.training import DISTRIBUTED, LOADER, is_handed

RULE = Rule("TNS706", "ddp-without-sampler")

_LOCAL_SAMPLERS = tuple(
    f"torch.utils.data.{kind}Sampler" for kind in ("Random", "Sequential", "WeightedRandom")
)


@RULE.on(Called, DISTRIBUTED)
def check(event: Called, review: Review) -> Iterator[Report]:
    site = event.site.caller
    while site is not None:
        if conventions.DISTRIBUTES.fits(last_name(getattr(site.node, "func", None))):
            return  # a framework that distributes the model shards its loaders too
        site = site.caller
    run = [e for e in (*review.before(event), *review.after(event)) if isinstance(e, Called)]
    for built in run:
        if built.name != LOADER or not encloses(built.context.branch, event.context.branch):
            continue
        if _reads_everything(built) and _is_for_training(built, run, review):
            if not any(
                is_handed(other, built.result) and conventions.DISTRIBUTES.fits(other.name)
                for other in run
            ):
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
    if any(map(_takes_its_share, values_in(dataset) if dataset else ())):
        return False
    made = dataset and dataset.origin and dataset.origin.site.node
    if isinstance(made, ir.Call) and conventions.PROCESS_RANK.fits_any(names_in(made)):
        return False  # whatever builds the data is told which process this is
    sampler = given.get(3, "sampler")
    # A sampler that is None here is chosen by some setting.
    is_local = sampler is None or getattr(sampler.origin, "name", "") in _LOCAL_SAMPLERS
    return is_local and not _splits_by_rank(built.site.source)


def _takes_its_share(dataset: Value) -> bool:
    if not isinstance(dataset, Instance) or dataset.cls is None:
        return False
    names = set(names_in(*(base.node for base in dataset.cls.mro if isinstance(base, Class))))
    is_split = conventions.PROCESS_RANK.fits_any(names) or conventions.SPLITS_DATA.fits_any(names)
    return is_split or dataset.cls.member("__iter__") is not None


def _splits_by_rank(source: ir.Source) -> bool:
    """`dataset.shard(...)`, `files[rank::count]`, `split(...)[rank]` or `Subset(data, rank)`."""
    if conventions.SPLITS_DATA.fits_any((*file_names(source), *names_in(*source.body))):
        return True
    picks: list[ir.Node] = []
    for node in (node for statement in source.body for node in ir.walk(statement)):
        if isinstance(node, ir.Call) and conventions.TAKES_PART.fits(last_name(node.func)):
            picks += (*node.args, *node.keywords)
        elif isinstance(node, ir.Subscript):
            if isinstance(node.value, ir.Call) or isinstance(node.index, ir.Slice):
                picks.append(node.index)
    return conventions.PROCESS_RANK.fits_any(names_in(*picks))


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
