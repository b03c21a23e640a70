"""From a dataset, through its transforms, to the batches of a `DataLoader`."""

from __future__ import annotations

from tensorlint.facts import dtypes, shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.evidence import PROVED, Assumptions, Basis, Evidence, usually
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import COLLATE, Origin, Site
from tensorlint.facts.objects import Instance
from tensorlint.facts.options import option_evidence
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import (
    NONE,
    Const,
    Dict,
    Handle,
    Position,
    Scalar,
    Seq,
    Unknown,
    Value,
    current,
    tuple_of,
)
from tensorlint.library.builtins import length
from tensorlint.library.classes import COMPOSE
from tensorlint.library.containers import any_item
from tensorlint.library.machine import Machine, first, methods, models, new_object, receiver
from tensorlint.library.numbers import is_none, size_of, truth
from tensorlint.library.rows import contents, run_named
from tensorlint.ops.call import as_tensor

LOADER = "torch.utils.data.DataLoader"
_TENSOR_DATASET = "torch.utils.data.TensorDataset"
_SUBSET = "torch.utils.data.Subset"
_LOADER_PARAMETERS = (
    "dataset",
    "batch_size",
    "shuffle",
    "sampler",
    "batch_sampler",
    "num_workers",
    "collate_fn",
)
_COLLATED = {"int": dtypes.INT64, "float": dtypes.FLOAT64, "bool": dtypes.BOOL}
_DEEPEST = 4


@methods(_TENSOR_DATASET, "__init__")
def _build_tensor_dataset(vm: Machine, arguments: Arguments, site: Site) -> Value:
    exact = arguments.more_positional is None
    tensors = Seq("tuple", tuple(arguments.positional[1:]) if exact else None)
    vm.heap.store(receiver(arguments), "tensors", tensors)
    return NONE


@methods(_TENSOR_DATASET, "__getitem__")
def _tensor_dataset_item(vm: Machine, arguments: Arguments, site: Site) -> Value:
    tensors, index = receiver(arguments).get("tensors"), first(arguments.without_first())
    if not isinstance(tensors, Seq) or tensors.items is None:
        return Unknown("a sample of unknown tensors")
    return tuple_of(*(vm.item(current(tensor), index, site) for tensor in tensors.items))


@methods(_TENSOR_DATASET, "__len__")
def _tensor_dataset_length(vm: Machine, arguments: Arguments, site: Site) -> Value:
    tensors = receiver(arguments).get("tensors")
    return length(vm, Arguments(tensors.items or () if isinstance(tensors, Seq) else ()), site)


@methods(_SUBSET, "__init__")
def _build_subset(vm: Machine, arguments: Arguments, site: Site) -> Value:
    vm.heap.store(receiver(arguments), "dataset", first(arguments.without_first(), "dataset"))
    return NONE


@methods(_SUBSET, "__getitem__")
def _subset_item(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return _any_sample(vm, receiver(arguments).get("dataset") or NONE, site)


@models("torch.utils.data.random_split")
def _random_split(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return Seq("list", None, new_object(vm, _SUBSET, {"dataset": first(arguments, "dataset")}))


@models("torch.utils.data.ConcatDataset")
def _concat_dataset(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return new_object(vm, _SUBSET, {"dataset": any_item(vm.iterate(first(arguments), site))})


@methods(LOADER, "__init__")
def _build_loader(vm: Machine, arguments: Arguments, site: Site) -> Value:
    given = dict(zip(_LOADER_PARAMETERS, arguments.positional[1:], strict=False))
    given.update(arguments.keywords)
    if arguments.more_keywords:
        # Options passed by `**` are nearly always about workers and batch size, not collation.
        for name in ("batch_size", "sampler", "num_workers"):
            given.setdefault(name, Unknown("passed by `**`"))
    for name, value in given.items():
        vm.heap.store(receiver(arguments), name, value)
    return NONE


@methods(LOADER, "__iter__")
def _batches(vm: Machine, arguments: Arguments, site: Site) -> Value:
    loader = receiver(arguments)
    dataset = loader.get("dataset") or Unknown("a dataset that is not given")
    has_sampler = any(
        not is_none(loader.get(name) or NONE) for name in ("sampler", "batch_sampler")
    )
    sample = _any_sample(vm, dataset, site, None if has_sampler else Position())
    asked = loader.get("batch_size") or Const(1)
    has_batch_sampler = is_none(loader.get("batch_sampler") or NONE) is not True
    if is_none(asked) and not has_batch_sampler:
        return Seq("iterator", None, Unknown("a sample that is not batched"))
    count = None if has_batch_sampler else size_of(asked)
    assumed = PROVED
    if isinstance(count, int) and count > 1 and not truth(loader.get("drop_last") or NONE):
        total = size_of(length(vm, Arguments((dataset,)), site))
        if isinstance(total, int) and 0 < total < count:
            count = total
        elif isinstance(total, int) and total % count == 1:
            count = None  # the last batch has one sample, which a bare `squeeze()` trips on
        elif not isinstance(total, int) or total % count or loader.get("sampler"):
            assumed = usually(Assumed.SHAPE, "the batch is a full one").at(site)
    if assumed and vm.is_for_hints:  # they must hold of the last batch too
        count, assumed = None, PROVED
    count = count or _batch_size(None if has_batch_sampler else asked)
    collate = loader.get("collate_fn") or NONE
    if is_none(collate) is not True:
        samples = Seq("list", None, sample, sizes.fresh("N") if assumed else count)
        return Seq("iterator", None, vm.call(collate, Arguments((samples,)), site))
    return Seq("iterator", None, _collate(vm, sample, count, assumed, site))


def _batch_size(asked: Value | None) -> Size:
    why, number = option_evidence(asked), getattr(asked, "value", None)
    if why is None or type(number) is not int or number <= 1:
        return sizes.fresh("N")
    return sizes.usually(number, why, "N")


@models("torch.utils.data.default_collate")
def _default_collate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    samples = vm.iterate(first(arguments), site)
    return _collate(vm, any_item(samples), samples.length or sizes.fresh("N"), PROVED, site)


def _any_sample(vm: Machine, dataset: Value, site: Site, index: Value | None = None) -> Value:
    if isinstance(dataset, Instance) and dataset.cls and dataset.cls.member("__iter__"):
        return any_item(vm.iterate(dataset, site))
    return vm.item(dataset, index or Scalar("int"), site)


def _collate(
    vm: Machine, sample: Value, count: Size, assumed: Assumptions, site: Site, depth: int = 0
) -> Value:
    sample = current(sample)
    if depth < _DEEPEST and isinstance(sample, Seq) and sample.items is not None:
        items = tuple(_collate(vm, item, count, assumed, site, depth + 1) for item in sample.items)
        return Seq("tuple" if sample.fields else "list", items, fields=sample.fields)
    if depth < _DEEPEST and isinstance(sample, Dict) and sample.rest is None:
        entries = sample.entries.items()
        return Dict(
            {key: _collate(vm, value, count, assumed, site, depth + 1) for key, value in entries}
        )
    if isinstance(sample, Tensor) and sample.flipped:
        return run_named(vm, "torch.as_tensor", Arguments((sample,)), site)  # which fails
    kind = scalar_type(sample)
    if kind == "str":
        return Seq("tuple", None, Scalar("str"), count)
    if kind is not None:
        batch = Tensor(Kind.TORCH, _COLLATED[kind], CPU, False, (count,), CONTIGUOUS, None, assumed)
    elif isinstance(sample, Tensor) and sample.kind in (Kind.TORCH, Kind.NUMPY):
        # `stack` keeps channels-last where the samples have it.
        is_plain = sample.strides is CONTIGUOUS or sample.rank in (0, 1, 2)
        strides = CONTIGUOUS if is_plain else None
        device = CPU if sample.kind is Kind.NUMPY else sample.device
        shape = (count, *sample.shape)
        batch = Tensor(Kind.TORCH, sample.dtype, device, sample.grad, shape, strides, sample.bounds)
        batch.assumed = assumed | sample.assumed
    else:
        usual = Evidence(Basis.UNSEEN_CODE, "the samples are contiguous and on the CPU", site)
        device = Device("cpu", usual) if _is_loaded(sample) else None
        batch = Tensor(Kind.MAYBE, None, device, False, shapes.unknown(), CONTIGUOUS)
        batch.assumed = usual.of(Assumed.LAYOUT)
    batch.origin = Origin(COLLATE, LOADER, site, (sample,), {"input": sample})
    return batch


def _is_loaded(sample: Value) -> bool:
    tensors = map(as_tensor, (sample, *contents(sample)))
    return not any(tensor and tensor.on_accelerator for tensor in tensors)


def transformed_sample(vm: Machine, dataset: Handle, sample: Value, site: Site) -> Value:
    """A torchvision dataset's (image, label), after the transforms it was given."""
    if not isinstance(sample, Seq) or sample.items is None or len(sample.items) != 2:
        return sample
    parts = []
    for part, name in zip(sample.items, ("transform", "target_transform"), strict=True):
        transform = dataset.fields.get(name, NONE)
        parts.append(part if is_none(transform) else vm.call(transform, Arguments((part,)), site))
    return tuple_of(*parts)


@models(COMPOSE, "torchvision.transforms.v2.Compose", "torchvision.transforms.transforms.Compose")
def _compose(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return new_object(vm, COMPOSE, {"transforms": first(arguments, "transforms")})


@models("torchvision.transforms.Lambda", "torchvision.transforms.v2.Lambda")
def _lambda(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return first(arguments, "lambd")


@methods(COMPOSE, "__call__")
def _run_transforms(vm: Machine, arguments: Arguments, site: Site) -> Value:
    steps = vm.iterate(receiver(arguments).get("transforms") or NONE, site).items
    if steps is None or len(arguments.positional) != 2:
        return Unknown("the result of transforms that are not known")
    value = arguments.positional[1]
    for step in steps:
        value = vm.call(current(step), Arguments((value,)), site)
    return value
