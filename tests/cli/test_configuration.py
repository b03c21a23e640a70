"""Configuration files and stubs, as the front ends see them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli.support import REPOSITORY, python, write

SCRIPT = """\
import torch, vec, yaml

width = yaml.safe_load(open("conf.yaml"))["width"]
torch.nn.Linear(width, 2)(vec.embed())
"""
STUB = 'def embed() -> Float[Tensor, "batch 4"]: ...\n'
PROJECT = {"pyproject.toml": "", "a.py": SCRIPT, "vec.pyi": STUB, "conf.yaml": "a: 1\nwidth: 5\n"}
FOUND = [("a.py", 4, "TNS501")]


def test_an_edit_to_either_refreshes_cached_findings(check):
    write({"pyproject.toml": "", "a.py": SCRIPT})
    assert check().places == []
    for files, places in [
        ({"conf.yaml": "width: 5\n"}, []),
        ({"stubs/vec.pyi": STUB}, FOUND),
        ({"conf.yaml": "width: 4\n"}, []),
        ({"stubs/vec.pyi": STUB.replace("4", "3")}, FOUND),
    ]:
        write(files)
        assert check().places == places
    Path("conf.yaml").unlink()
    assert check().places == []


def test_every_format_with_a_trail_shows_the_line(cli, check):
    write(PROJECT)
    for name in ("full", "github"):
        assert "conf.yaml:2: assumes that `width` is 5" in cli(f"--output-format={name}").out
    (row,) = check().json
    assert ("conf.yaml", 2) in [(step["filename"], step["line"]) for step in row["trail"]]
    assert row["evidence"] == ["configuration", "stub"]
    (result,) = json.loads(cli("--output-format=sarif").out)["runs"][0]["results"]
    places = [each["physicalLocation"] for each in result["relatedLocations"]]
    assert ("conf.yaml", 2) in [
        (place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places
    ]


def test_formats_of_one_line_name_it_too(cli):
    write(PROJECT)
    assert "conf.yaml:2" in cli("--output-format=concise").out
    assert "conf.yaml:2" in python("-m", "flake8", "--select=TNS", "a.py").out


def test_gaps_name_a_file_that_was_not_read(cli):
    write(PROJECT | {"conf.yaml": "width: ["})
    result = cli("--gaps")
    assert result.status == 0
    assert "a.py:3:9: configuration `conf.yaml` is not read: it is not valid YAML" in result.out
    assert "did not read 1 configuration" in result.err


@pytest.mark.parametrize(
    ("case", "code"), [("hydra_instantiate", "TNS702"), ("registry_lookup", "TNS501")]
)
def test_the_fixtures_and_their_twins(check, case, code):
    for kind, codes in (("bad", [code]), ("good", [])):
        shutil.copytree(REPOSITORY / "fixtures" / "configuration" / f"{case}.{kind}", kind)
        assert [row["code"] for row in check(kind).json] == codes


def test_an_edit_to_the_configuration_refreshes_the_file_of_the_model(check):
    net = """\
from torch import nn

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body, self.head = nn.Linear(4, width), nn.Linear(8, 2)

    def forward(self, x):
        return self.head(self.body(x))
"""
    train = """\
import hydra, torch

@hydra.main(config_path=".", config_name="conf")
def main(cfg):
    hydra.utils.instantiate(cfg)(torch.ones(3, 4))

main()
"""
    write({"pyproject.toml": "", "net.py": net, "train.py": train})
    for width, places in [(8, []), (6, [("net.py", 9, "TNS501")]), (8, [])]:
        write({"conf.yaml": f"_target_: net.Net\nwidth: {width}\n"})
        assert check("net.py").places == check().places == places
