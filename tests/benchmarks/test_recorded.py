import json

import pytest

from benchmarks.bugs.common import read_table
from benchmarks.recorded import __main__ as benchmark
from benchmarks.recorded import scoring
from benchmarks.recorded.edits import FAMILIES, edits_of
from benchmarks.recorded.projects import PROJECTS


@pytest.mark.parametrize(
    ("line", "mistakes"),
    [
        ("é = x.float()", {"é = x", "é = x.double()"}),
        ("torch.ones(2, device=d)", {"torch.ones(2)"}),
        ("torch.cat(parts, dim=1)", {"torch.cat(parts, dim=0)"}),
        ("x.permute(2, 0, 1)", {"x", "x.permute(0, 2, 1)"}),
        ("x.reshape(b, c)", {"x", "x.view(b, c)", "x.reshape(b, 2 * c)"}),
        ("nn.Linear(n, 2)", {"nn.Linear(2 * n, 2)"}),
        ("x[:, None]", {"x[:]"}),
        ("model.eval()", {"pass"}),
    ],
)
def test_mistakes_that_a_line_allows(line, mistakes):
    assert {line[: e.start] + e.new + line[e.end :] for e in edits_of(line)} == mistakes


def test_a_finding_counts_only_if_it_fits_and_names_the_place(tmp_path):
    text = "import torch\nx = torch.ones(2, 3).t()\nunrelated = 1\nx.reshape(-1)[0] + 1\n"
    (tmp_path / "a.py").write_text(text)
    at = text.index("reshape")
    edits = json.dumps([[at, at + len("reshape"), "view"]])
    mistake = {"path": "a.py", "line": "4", "family": "layout", "edits": edits, "failed_at": ""}

    assert scoring.is_reported(mistake, tmp_path, set())
    assert not scoring.is_reported(mistake | {"family": "dtype"}, tmp_path, set())
    assert not scoring.is_reported(mistake | {"line": "3"}, tmp_path, set())
    assert (tmp_path / "a.py").read_text() == text


def test_the_table_holds_each_projects_mistakes():
    rows = read_table(benchmark.TABLE)
    assert {row["family"] for row in rows} <= set(FAMILIES)
    for project in PROJECTS:
        assert sum(row["project"] == project.name for row in rows) == project.mistakes
