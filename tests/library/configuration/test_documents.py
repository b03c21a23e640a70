"""Files as people save them, and files that must give a gap in place of values."""

import json

import pytest
import yaml

from tests.library.configuration.support import findings, gaps, result, trail

SCRIPT = """
    result = {reader}(open("{name}"))
    nn.Linear(result["width"], 2)(torch.ones(3, 4))
    """
YAML = SCRIPT.format(reader="yaml.safe_load", name="c.yaml")
JSON = SCRIPT.format(reader="json.load", name="c.json")
DATA = {"name": 'é\U0001f600\n"]', "sizes": [1, [2.5, None], {"on": True}], "width": -5, "": "{"}


def laughs(line):
    levels = (line.format(new=f"a{n + 1}", old=", ".join([f"*a{n}"] * 9)) for n in range(12))
    return "width: 5\na0: &a0 {x: 1}\n" + "\n".join(levels)


def test_reads_what_the_libraries_read(tmp_path):
    assert result(tmp_path, YAML, {"c.yaml": yaml.safe_dump(DATA)}) == DATA
    assert result(tmp_path, JSON, {"c.json": json.dumps(DATA, indent="\t")}) == DATA


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfseed: 1\r\n\r\nwidth: 5\r\n",
        b"---\r# r\xc3\xa9seau \xf0\x9f\x98\x80\rwidth: 5  # five\r...\r",
        b"when: 2020-01-01\nodd: !include other.yaml\nwidth: 5",
        b"width: 4\nrun: !!python/object/apply:builtins.print [ran]\nwidth: 5",
    ],
)
def test_the_line_is_right_however_the_file_is_saved(data, tmp_path, capsys):
    (finding,) = findings(tmp_path, YAML, {"c.yaml": data})
    assert ("c.yaml", 3) in trail(finding)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("other.yaml", "width: 5", "not in the project"),
        ("c.yaml/inside", "width: 5", "not in the project"),
        ("c.yaml", "width: 5\n  a: [", "not valid YAML at line 2"),
        ("c.yaml", "width: 5\n---\nwidth: 4", "not valid YAML at line 2"),
        ("c.yaml", "width: 5\na: \x07", "not valid YAML"),
        ("c.yaml", "width: 5\na: !!int five", "not valid YAML"),
        ("c.yaml", "width: 5".encode("utf-16"), "not UTF-8"),
        ("c.yaml", "width: 5\n" + "# padding\n" * 20_000, "longer than"),
        ("c.yaml", "width: 5\na: " + "[" * 5000, "nests more than"),
        ("c.yaml", "width: 5\na: &a [*a]", "contains itself"),
        ("c.yaml", laughs("{new}: &{new} [{old}]"), "expands to more than"),
        ("c.yaml", laughs("{new}: &{new} {{<<: [{old}]}}"), "expands to more than"),
        ("c.json", '{"width": 5,}', "not valid JSON"),
        ("c.json", "", "not valid JSON"),
        ("c.json", '{"width": 5, "a": ' + "[" * 100 + "]" * 100 + "}", "nests more than"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_file_that_cannot_be_used_is_a_gap_and_no_finding(name, content, reason, tmp_path):
    script = JSON if name.endswith(".json") else YAML
    assert findings(tmp_path, script, {name: content}) == []
    (gap,) = gaps(tmp_path, script, {name: content})
    assert reason in gap


def test_a_file_outside_the_project_is_not_opened(tmp_path):
    (tmp_path / "c.yaml").write_text("width: 5")
    script = YAML.replace("c.yaml", "../c.yaml")
    assert findings(tmp_path / "project", script) == []
    assert "not in the project" in gaps(tmp_path / "project", script)[0]


def test_references_that_multiply_end(tmp_path):
    levels = (f"a{n + 1}: [{', '.join([repr(f'${{a{n}}}')] * 9)}]" for n in range(30))
    texts = (f"t{n + 1}: {f'${{t{n}}}' * 9}" for n in range(30))
    content = "\n".join(["width: 5", "a0: {_target_: torch.nn.ReLU}", "t0: x", *levels, *texts])
    script = """
        import copy
        from omegaconf import OmegaConf
        cfg = OmegaConf.load("c.yaml")
        nn.Linear(cfg.width, 2)(torch.ones(3, 4))
        built = torch.tensor(hydra.utils.instantiate(copy.deepcopy(cfg)).a30)
        plain = torch.tensor(cfg.a30)
        """
    assert len(findings(tmp_path, script, {"c.yaml": content})) == 1
