"""`tensorlint reveal --input`."""

import pytest

from tests.cli.support import write

MODEL = """\
import torch
from dataclasses import dataclass
from torch import nn


@dataclass
class Config:
    width: int = 16
    classes: int = 10


class Net(nn.Module):
    def __init__(self, config, channels=3):
        super().__init__()
        self.conv = nn.Conv2d(channels, config.width, 3, stride=2, padding=1)
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(config.width * 16 * 16, 64),
            nn.Linear(64, config.classes),
        )

    def forward(self, x, scale=None):
        features = self.conv(x)
        logits = self.head(features)
        return logits


def pool(x, mask, groups):
    n, t, d = x.shape
    pooled = (x * mask[..., None]).sum(1).view(n, groups, -1)
"""


@pytest.fixture
def reveal(cli):
    write({"model.py": MODEL, "c.yaml": "model:\n  width: 8\n  depth: 2\nclasses: 5\n"})
    return lambda *flags: cli("reveal", "model.py", *flags)


def test_sizes_are_named_or_literal_and_the_constructor_takes_its_defaults(reveal):
    result = reveal("--input", "float32[B, 3, 32, 32]")
    assert result.status == 0
    assert "features: float32[B, 16, 16, 16]" in result.out
    assert "logits: float32[B, 10]" in result.out
    assert "pooled:" not in result.out


def test_an_argument_outranks_the_configuration_and_that_the_default(reveal):
    out = reveal("--input", "B,3,32,32", "--config", "c.yaml", "--arg", "classes=7").out
    assert "features: float32[B, 8, 16, 16]" in out and "logits: float32[B, 7]" in out


def test_the_object_that_the_script_builds_is_used(cli):
    write({"model.py": MODEL + "net = Net(Config(width=4), 1)\n"})
    out = cli("reveal", "model.py", "--input", "[N, 1, H, W]").out
    assert "features: float32[N, 4, (H + 1) // 2, (W + 1) // 2]" in out


def test_a_function_keeps_the_given_names_and_what_is_not_given_stays_a_name(reveal):
    inputs = "--input", "mask=bool[B, T]", "--input", "float16[B, T, 12]"
    assert "pooled: float16[B, groups, 12 // groups]" in reveal("--entry", "pool", *inputs).out


def test_a_mismatch_is_shown_at_its_layer(reveal):
    result = reveal("--input", "float32[B, 3, 64, 64]")
    marked = [line for line in result.out.splitlines() if "TNS501" in line]
    assert result.status == 1
    assert [line.split()[0] for line in marked] == ["18", "24"]
    assert "4096" in marked[1] and "[B, 16384]" in marked[1]


def test_a_wrong_dtype_is_a_mismatch(reveal):
    result = reveal("--input", "float64[B, 3, 32, 32]")
    assert result.status == 1 and "float64" in result.out.splitlines()[22]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--input", "floot[3]"], "`floot` is not a dtype"),
        (["--input", "float32[3, -1]"], "`-1` is neither a size nor a name"),
        (["--input", "float32[3"], "neither a size nor a name"),
        (["--input", "y=[3]"], "`forward(x, scale)` has no free parameter `y`"),
        (["--input", "3"] * 3, "fewer parameters than inputs"),
        (["--input", "3", "--entry", "Nett"], "no class or function `Nett`"),
        (["--input", "3", "--entry", "Net.step"], "`Net` has no method `step`"),
        (["--input", "3", "--arg", "widht=3"], "no parameter or field `widht`"),
        (["--input", "3", "--arg", "width"], "is not NAME=VALUE"),
        (["--input", "3", "--config", "none.yaml"], "none.yaml: No such file"),
        (["--entry", "Net"], "need an --input"),
    ],
)
def test_a_wrong_request_gets_one_line(reveal, flags, complaint):
    result = reveal(*flags)
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err and result.err.count("\n") == 1
