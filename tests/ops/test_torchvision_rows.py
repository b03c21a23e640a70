"""The rows for torchvision.

Tests that take the `torchvision` fixture compare with the real library, and run only where it is
installed, as under `make test-torchvision`.
"""

import inspect
import itertools
import pkgutil
from operator import attrgetter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import FLOAT32, FLOAT64, INT64, UINT8
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.tensor import Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Unknown, Value
from tensorlint.ops import torchvision as tables
from tensorlint.ops.signature import signature
from tensorlint.ops.torchvision import datasets, transforms
from tests.ops import conformance, networks
from tests.ops.networks import call_row

OPS = networks.rows_in(tables, "OPS")
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
CHANNELS_FIRST = torch.from_numpy(PIXELS).permute(2, 0, 1)
IMAGES = (
    Image.fromarray(PIXELS),
    Image.fromarray(PIXELS[..., 0]),
    Image.fromarray(PIXELS[..., 0].astype(np.float32)),
    PIXELS,
    PIXELS / 255,
    PIXELS[::-1],
    PIXELS[..., 0].astype(np.int64),
    CHANNELS_FIRST,
    CHANNELS_FIRST.contiguous() / 255,
    CHANNELS_FIRST[:1] / 255,
    CHANNELS_FIRST[0] / 255,
    torch.rand(2, 3, 8, 6, dtype=torch.float64),
)


@pytest.fixture
def torchvision():
    return pytest.importorskip("torchvision")


def facts_of(real):
    if isinstance(real, Image.Image):
        return conformance.facts_of(np.asarray(real)).but(kind=Kind.IMAGE, strides=None)
    return conformance.facts_of(real)


def settings_of(text):
    positional, keywords = conformance.arguments_of(text, {"torch": torch})
    facts = list(map(facts_of, positional)), {k: facts_of(v) for k, v in keywords.items()}
    return positional, keywords, facts


def transformed(image, *steps):
    for step in steps:
        name, _, text = step.removesuffix(")").partition("(")
        positional, keywords = settings_of(text)[2]
        instance = call_row(f"torchvision.transforms.{name}", *positional, **keywords)
        image = call_row(f"{instance.type}.__call__", instance, image)
    return image


def test_a_usual_pipeline_gives_float32_channels_first():
    item = call_row("torchvision.datasets.ImageFolder", Const("photos"))
    photo, _ = call_row(f"{item.type}.__getitem__", item, Const(0)).items
    result = transformed(photo, "Resize(256)", "CenterCrop(224)", "ToTensor()")
    assert (result.kind, result.dtype, result.shape) == (Kind.TORCH, FLOAT32, (3, 224, 224))
    assert (result.device, result.grad, result.bounds) == (CPU, False, Bounds(0, 1))


@pytest.mark.parametrize(
    ("image", "steps", "dtype"),
    [
        (PIXELS / 255, ["ToTensor()"], FLOAT64),
        (IMAGES[0], ["PILToTensor()"], UINT8),
        (IMAGES[0], ["v2.ToImage()"], UINT8),
        (IMAGES[0], ["v2.ToImage()", "v2.ToDtype(torch.float32, scale=True)"], FLOAT32),
    ],
)
def test_dtype_of_a_conversion(image, steps, dtype):
    assert transformed(facts_of(image), *steps).dtype is dtype


@pytest.mark.parametrize(
    ("image", "step", "fault"),
    [
        (PIXELS[..., ::-1], "ToTensor()", Fault.NEGATIVE_STRIDE),
        (CHANNELS_FIRST, "Normalize([0.5], [0.5])", Fault.DTYPE),
        (torch.rand(1, 4, 4), "Normalize([0.5] * 3, [0.5] * 3)", Fault.SHAPE),
    ],
)
def test_a_transform_rejects(image, step, fault):
    assert transformed(facts_of(image), step).fault is fault


def test_a_dataset_keeps_its_transform_and_its_storage():
    transform = Unknown("a transform")
    digits = call_row("torchvision.datasets.MNIST", Const("data"), transform=transform)
    data, targets = (call_row(f"{digits.type}.{name}", digits) for name in ("data", "targets"))
    assert digits.fields["transform"] is transform
    assert (data.dtype, data.shape[1:], targets.dtype) == (UINT8, (28, 28), INT64)
    assert data.shape[:1] == targets.shape


def test_rows_survive_junk():
    for op in OPS:
        conformance.check_junk(op, 25)


def test_transforms_survive_junk_images():
    tensors, _ = conformance.junk()
    images = [*tensors, *(tensor.but(kind=Kind.IMAGE) for tensor in tensors[::3])]
    for transform in transforms.TRANSFORMS:
        for name, image in itertools.product(transform.classes.split()[:1], images):
            step = f"v2.{name.rstrip('+')}({transform.samples[-1]})"
            assert isinstance(transformed(image, step), Value | Failure)


def _agrees(claim, run):
    """Whether the real call ran."""
    try:
        real = run()
    except Exception:
        return False
    assert not isinstance(claim, Failure), claim
    conformance.assert_agrees(claim, real)
    for facts, image in zip(*_flat(claim, real), strict=False):
        if isinstance(facts, Tensor):
            assert (facts.kind is Kind.IMAGE) == isinstance(image, Image.Image)
    return True


def _flat(claim, real):
    return (claim.items, real) if isinstance(real, tuple) else ((claim,), (real,))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("transform", transforms.TRANSFORMS, ids=lambda row: row.effect.__name__)
def test_transform_agrees_with_torchvision(torchvision, transform):
    for module, name in transforms.spellings(transform.classes):
        make = pkgutil.resolve_name(f"{module}.{name}")
        outcomes = []
        for sample, image in itertools.product(transform.samples, IMAGES):
            positional, keywords, _ = settings_of(sample)
            step = f"{'v2.' * (module == transforms.V2)}{name}({sample})"
            claim = transformed(facts_of(image), step)
            outcomes.append(_agrees(claim, lambda: make(*positional, **keywords)(image)))  # noqa: B023
        assert any(outcomes), name
    for module, name in transforms.spellings(transform.functions):
        name = f"{module}.functional.{name}"
        function, outcomes = pkgutil.resolve_name(name), []
        for sample, image in itertools.product(transform.samples, IMAGES):
            positional, keywords, facts = settings_of(sample)
            claim = call_row(name, facts_of(image), *facts[0], **facts[1])
            outcomes.append(_agrees(claim, lambda: function(image, *positional, **keywords)))  # noqa: B023
        assert any(outcomes), name


@pytest.mark.parametrize("op", [op for op in OPS if op.samples], ids=lambda op: op.names[0])
def test_function_agrees_with_torchvision(torchvision, op, monkeypatch):
    # By attribute, since `ops.roi_align` names a module as well as its function.
    library = SimpleNamespace(torchvision=torchvision)
    monkeypatch.setattr(pkgutil, "resolve_name", lambda name: attrgetter(name)(library))
    networks.check_op(op, 30)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("mode", ["UNCHANGED", "GRAY", "RGB"])
def test_reading_agrees_with_torchvision(torchvision, tmp_path, suffix, mode):
    path = str(tmp_path / f"picture.{suffix}")
    IMAGES[0].save(path)
    claim = call_row("torchvision.io.read_image", Const(path), Const(mode))
    conformance.assert_agrees(claim, torchvision.io.read_image(path, mode))


@pytest.mark.parametrize("count", [1, 2])
def test_only_a_grid_of_several_images_drops_the_gradient(torchvision, count):
    images = torch.rand(count, 3, 4, 4, requires_grad=True)
    claim = call_row("torchvision.utils.make_grid", facts_of(images))
    assert claim.grad is torchvision.utils.make_grid(images).requires_grad is (count == 1)


def test_fake_data_agrees_with_torchvision(torchvision):
    for size in ((3, 5, 7), (1, 5, 7)):
        claim = call_row("torchvision.datasets.FakeData", image_size=facts_of(size))
        image, _ = call_row(f"{claim.type}.__getitem__", claim, Const(0)).items
        conformance.assert_agrees(image, torchvision.datasets.FakeData(image_size=size)[0][0])


def test_dataset_parameters_are_torchvisions(torchvision):
    for dataset in datasets.DATASETS:
        listed = signature(dataset.params).positional
        for name in dataset.names.split():
            real = tuple(inspect.signature(getattr(torchvision.datasets, name)).parameters)
            assert real[: len(listed)] == listed, name


def test_every_name_exists(torchvision):
    names = [name for op in OPS if not op.is_property for name in op.names]
    assert [name for name in names if not networks.exists(name)] == []
