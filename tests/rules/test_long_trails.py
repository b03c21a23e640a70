import pytest

from tensorlint.rules._queries import lineage
from tests.analysis.support import IMPORTS, findings_of


@pytest.mark.parametrize(
    ("start", "failing"),
    [
        ("torch.ones(3, requires_grad=True)", "x.numpy()"),
        ("torch.ones(3, 4).t()", "x.view(-1)"),
        ("torch.ones(3, 4)", "x @ x"),
    ],
)
def test_trails_take_linear_work_and_still_name_the_origin(monkeypatch, start, failing):
    looks, real = [], lineage.values_in
    monkeypatch.setattr(lineage, "values_in", lambda value: looks.append(1) or real(value))
    work = []
    for count in (120, 360):
        looks.clear()
        found = findings_of(f"{IMPORTS}x = {start}\n" + f"x = x * 2\ny = {failing}\n" * count)
        assert [finding.trail[0].line for finding in found] == [2] * count
        work.append(len(looks))
    assert work[1] <= 3 * work[0]
