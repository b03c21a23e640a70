from pathlib import Path

from tests.cli.support import notebook, write

CELLS = (
    "%matplotlib inline\n!pip install torch\nimport torch\ntorch.zeros?",
    "x = torch.zeros(3, 4).t()",
    "# 展平\nflat = x.view(-1)",
)


def test_findings_give_cell_and_line(cli, check):
    write({"a.ipynb": notebook(*CELLS)})
    (finding,) = check().json
    assert (finding["code"], finding["cell"], finding["line"]) == ("TNS101", 4, 2)
    assert {(step["cell"], step["line"]) for step in finding["trail"]} == {(3, 1)}
    assert [edit["line"] for edit in finding["fix"]["edits"]] == [2]
    text = cli().out
    assert text.startswith("a.ipynb:cell 4:2:")
    assert " 2 | flat = x.view(-1)\n" in text and "= a.ipynb:cell 3:1: " in text


def test_a_syntax_error_is_placed_in_its_cell(check):
    write({"a.ipynb": notebook("x = 1", "y = 2\nz = = 3")})
    assert [(row["code"], row["cell"], row["line"]) for row in check().json] == [("TNS001", 3, 2)]


def test_a_broken_cell_costs_only_itself(cli, check):
    cells = (CELLS[0], "todo: fix this later", CELLS[1], "f('''", CELLS[2], "x.view(6, 2)  # noqa")
    write({"a.ipynb": notebook(*cells)})
    broken = [("TNS001", 3, 1), ("TNS001", 5, 1)]
    for options, due in (((), [*broken, ("TNS101", 6, 2)]), (("--fix", "--unsafe-fixes"), broken)):
        assert [(row["code"], row["cell"], row["line"]) for row in check(*options).json] == due
    assert Path("a.ipynb").read_text() == notebook(*cells).replace("view(-1)", "reshape(-1)")
    revealed = cli("reveal", "a.ipynb")
    assert revealed.status == 1 and "float32[4, 3]" in revealed.out and "TNS001" in revealed.out


def test_a_fix_changes_nothing_else_in_a_notebook_saved_on_windows(check):
    def saved(cells):
        return notebook(*cells).replace("\n", "\r\n").encode("utf-8-sig")

    write({"a.ipynb": saved(CELLS)})
    assert check("--fix").status == 0
    assert Path("a.ipynb").read_bytes() == saved(c.replace(".view", ".reshape") for c in CELLS)


def test_noqa_and_standard_input(check):
    arguments = ("--stdin-filename", "a.ipynb")
    assert check(*arguments, stdin=notebook(*CELLS).encode()).json[0]["cell"] == 4
    hidden = notebook(*CELLS[:2], CELLS[2] + "  # noqa: TNS101")
    assert check(*arguments, stdin=hidden.encode()).json == []


def test_reveal_shows_cells_as_written(cli):
    write({"a.ipynb": notebook(*CELLS)})
    text = cli("reveal", "a.ipynb").out
    assert text.startswith("cell 2\n1 | %matplotlib inline\n")
    assert "cell 3\n1 | x = torch.zeros(3, 4).t()  # " in text
