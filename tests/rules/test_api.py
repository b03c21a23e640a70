import pickle

import pytest
import torch

from tensorlint.engine.analysis import analyse
from tensorlint.project.resolver import Project
from tensorlint.project.store import IRStore
from tests.rules.marked import (
    IMPORTS,
    family,
    fixed,
    fixture_of,
    lint,
    marked_lines,
    reported_lines,
    run,
)

RULES = family("TNS8")
CHECKPOINT = "from torch.utils.checkpoint import checkpoint\n"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_reports_exactly_the_marked_lines(rule, tmp_path):
    text = fixture_of(rule)
    assert not rule.opt_in
    assert reported_lines(tmp_path, text, rule.code) == marked_lines(text, rule.code) != []


@pytest.mark.parametrize(
    ("body", "codes"),
    [
        ("torch.load(path)", {"1.12": [], "2.5": ["TNS803"], "2.6": []}),
        ("torch.load(path, pickle_module=dill)", {"2.6": ["TNS803"]}),
        ("torch.cuda.amp.autocast()", {"2.3": [], "2.4": ["TNS802"]}),
        ("import torch._six", {"1.13": [], "2.0": ["TNS801"]}),
        ("torch.qr(x)", {"1.7": [], "2.13": ["TNS802"], "2.14": ["TNS801"]}),
        ("torch.eye(2).cholesky()", {"1.8": [], "2.13": ["TNS802"], "2.14": ["TNS801"]}),
        ("torch.eye(2).refine_names('a', 'b')", {"2.12": [], "2.13": ["TNS801"]}),
        ("torch.not_invented_yet()", {"2.13": ["TNS801"], "3.99": []}),
        ("torch.eye(2).not_invented_yet()", {"2.13": ["TNS801"], "3.99": []}),
        ("torch.eye(2).half_()", {"3.99": ["TNS801"]}),
        ("torch.utils.checkpoint.checkpoint(f, x)", {"2.0": [], "2.1": ["TNS804"]}),
    ],
)
def test_the_version_decides(body, codes, tmp_path):
    found = {
        version: [row["code"] for row in lint(tmp_path, IMPORTS + body, "TNS8", version=version)]
        for version in codes
    }
    assert found == codes


def test_with_no_version_only_slips_and_removals_are_reported(tmp_path):
    text = IMPORTS + "torch.not_invented_yet()\nnn.Conv2D\ntorch.symeig\ntorch.load(path)\n"
    store = IRStore(None)
    source = store.source(str(tmp_path / "program.py"), text, ())
    found = analyse(source, Project(store), frozenset({"TNS801", "TNS803"}), None)
    assert sorted(each.finding.span.line for each in found) == [5, 6]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("nn.Relu()", "nn.ReLU()"),
        ("torch.array([1])", "torch.tensor([1])"),
        ("torch.eye(2).unsqeeze(0)", "torch.eye(2).unsqueeze(0)"),
        ("torch.eye(2).require_grad = True", "torch.eye(2).requires_grad = True"),
        ("nn.init.normal(torch.eye(2))", "nn.init.normal_(torch.eye(2))"),
        ("torch.cuda.amp.autocast(False)", 'torch.amp.autocast("cuda", enabled=False)'),
        ("torch.cpu.amp.autocast()", 'torch.amp.autocast("cpu")'),
        ("torch.cuda.amp.GradScaler(enabled=False)", 'torch.amp.GradScaler("cuda", enabled=False)'),
        (
            "from torch.cuda import amp\namp.autocast(enabled=False)",
            'from torch.cuda import amp\ntorch.amp.autocast("cuda", enabled=False)',
        ),
        (
            CHECKPOINT + "checkpoint(torch.sin, torch.eye(2))",
            CHECKPOINT + "checkpoint(torch.sin, torch.eye(2), use_reentrant=False)",
        ),
    ],
)
@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_fix_runs_without_warning(before, after, tmp_path):
    assert fixed(tmp_path, before, "TNS8") == after
    run(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.log(1 + x)", "torch.log1p(x)"),
        ("torch.log((x * 1) + 1.0)", "torch.log1p((x * 1))"),
        ("(x + 1).log()", "(x).log1p()"),
        ("torch.exp(x) - 1", "torch.expm1(x)"),
        ("(x.exp() - 1.0) * 1", "(x.expm1()) * 1"),
    ],
)
def test_a_mended_formula_keeps_small_values(before, after, tmp_path):
    start = "x = torch.full((2,), 1e-8)\ny = "
    assert fixed(tmp_path, start + before, "TNS805") == start + after
    assert not run(start + before)["y"].any()
    assert torch.allclose(run(start + after)["y"], torch.tensor(1e-8), atol=0)


class Payload:
    def __reduce__(self):
        return int, ("7",)


def test_a_mended_load_refuses_to_run_code(tmp_path):
    torch.save(Payload(), tmp_path / "model.pt")
    mended = fixed(tmp_path, f"torch.load({str(tmp_path / 'model.pt')!r})", "TNS803")
    assert mended.endswith(", weights_only=True)")
    assert torch.load(tmp_path / "model.pt", pickle_module=pickle) == 7
    with pytest.raises(pickle.UnpicklingError):
        run(mended)


def test_pretrained_keeps_its_weights(tmp_path):
    start = "from torchvision import models\n"
    before = "models.vgg16(pretrained=True), models.segmentation.fcn_resnet50(pretrained=False)"
    after = 'models.vgg16(weights="IMAGENET1K_V1"), models.segmentation.fcn_resnet50(weights=None)'
    assert fixed(tmp_path, start + before, "TNS806") == start + after


@pytest.mark.parametrize("call", ["vit_h_14(", "regnet_y_128gf(", "get_model('r3d_18', "])
def test_pretrained_has_no_fix_where_the_weights_may_have_another_name(tmp_path, call):
    text = f"from torchvision import models\nmodels.{call}pretrained=True)"
    assert [finding["fix"] for finding in lint(tmp_path, text, "TNS806")] == [None]
