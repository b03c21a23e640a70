"""What the rules say of torchvision, against the real one. `make test-torchvision` runs these."""

import pkgutil

import pytest
import torch
from PIL import Image

from tensorlint.rules.api._changes import DEPRECATED, REMOVED
from tests.analysis.support import findings_of
from tests.rules.marked import IMPORTS, fixed, lint, run

torchvision = pytest.importorskip("torchvision")
models = torchvision.models

pytestmark = pytest.mark.filterwarnings("ignore")


class WeightsChosenError(Exception):
    """Stops a builder before it downloads anything."""


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def stop(weights, *args, **kwargs):
        raise WeightsChosenError(weights)

    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", stop)


def builders(module=None):
    functions = map(models.get_model_builder, models.list_models(module))
    return [f"{f.__module__.rpartition('.')[0]}.{f.__name__}" for f in functions]


def after_fixes(folder, calls):
    start = IMPORTS + "import torchvision\n"
    lint(folder, start + "\n".join(calls), "TNS806", "--fix", "--unsafe-fixes")
    mended = (folder / "program.py").read_text().removeprefix(start).splitlines()
    return {old: new for old, new in zip(calls, mended, strict=True) if old != new}


def weights_of(call):
    with pytest.raises(WeightsChosenError) as stopped:
        eval(call)
    return stopped.value.args[0]


def test_each_fix_of_pretrained_picks_the_same_weights(tmp_path, monkeypatch):
    verify = models.WeightsEnum.verify.__func__

    def stop(kind, weights):  # a builder's first step, so no network is built
        raise WeightsChosenError(verify(kind, weights))

    monkeypatch.setattr(models.WeightsEnum, "verify", classmethod(stop))
    by_name = [f"torchvision.models.get_model({name!r}, " for name in ("vgg16", "r3d_18")]
    starts = [*(f"{builder}(" for builder in builders()), *by_name]
    changes = after_fixes(tmp_path, [f"{s}pretrained={v})" for s in starts for v in (True, False)])
    assert sum("IMAGENET" in call for call in changes.values()) >= len(builders(models)) - 2
    assert [old for old, new in changes.items() if weights_of(old) is not weights_of(new)] == []


def test_a_backbone_that_was_not_pretrained_stays_so(tmp_path):
    call = "torchvision.models.segmentation.lraspp_mobilenet_v3_large({})"
    assert weights_of(call.format("")) is not None
    (mended,) = after_fixes(tmp_path, [call.format("pretrained_backbone=False")]).values()
    assert isinstance(eval(mended), torch.nn.Module)


@pytest.mark.parametrize("name", [name for name in REMOVED if name.startswith("torchvision.")])
def test_what_is_removed_is_absent(name):
    with pytest.raises((AttributeError, ImportError)):
        pkgutil.resolve_name(name)


@pytest.mark.parametrize("name", ["Scale", "RandomSizedCrop"])
def test_a_renamed_transform_runs_after_its_fix(tmp_path, name):
    body = f"from torchvision import transforms\nsquare = transforms.{name}((4, 4))"
    square = run(fixed(tmp_path, body, "TNS801"))["square"]
    assert square(Image.new("RGB", (8, 6))).size == (4, 4)


def test_the_advice_for_to_tensor_gives_the_same_image():
    from torchvision.transforms import v2

    image = Image.radial_gradient("L")
    with pytest.warns(UserWarning, match="deprecated"):
        expected = v2.ToTensor()(image)
    for step in DEPRECATED["torchvision.transforms.v2.ToTensor"].advice.split("`")[1::2]:
        image = eval(f"v2.{step}")(image)
    torch.testing.assert_close(image.as_subclass(torch.Tensor), expected)


def test_every_classifier_is_known_as_a_float32_network():
    batch = "torch.zeros(1, 3, 32, 32, dtype=torch.float64)"
    with pytest.raises(RuntimeError, match=r"(?i)double"):
        eval(f"models.squeezenet1_1()({batch})")
    names = [*builders(models), *builders(models.segmentation), *builders(models.video)]
    script = "import torch, torchvision\n{}()({})"
    assert [name for name in names if not findings_of(script.format(name, batch))] == []
