"""The server as an editor meets it. One module, because each server takes seconds to start."""

import asyncio
import shutil
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.cli.support import BAD, GOOD, HELPER, REPOSITORY, USER, WRAPS, python, settings, write
from tests.programs import programs
from tests.server.support import PATIENCE, applied, change_to, places, stretch

pytestmark = pytest.mark.asyncio

TWO_FUNCTIONS = """\
import torch


def first():
    a = torch.zeros(2, 3)
    b = a.t()
    c = b + 1
    return c


def second():
    d = torch.ones(4, 5).t()
    return d.view(-1)
"""
FLATTENS = "def flatten(x):\n    return x.view(-1)\n"
CALLS = "import torch\nfrom model import flatten\n\nflatten(torch.zeros(3, 4).t())\n"


async def test_findings_follow_the_buffer_and_not_the_disk(client, project):
    write({"a.py": GOOD})
    path = project / "a.py"
    (finding,) = await client.open(path, BAD)
    assert (finding.code, finding.source, finding.range.start.line) == ("TNS101", "tensorlint", 4)
    assert "\nhelp: " in finding.message
    assert "# TNS101" in Path(to_fs_path(finding.code_description.href)).read_text("utf-8")
    assert await client.edit(path, GOOD) == []
    assert places(await client.edit(path, "view", stretch(5, 29, 36))) == [(5, "TNS101")]
    client.close(path)
    assert await client.next_findings(path.as_uri()) == []


async def test_the_findings_are_those_of_the_command(client, project):
    for name in ("demo", "projects", "callers"):
        shutil.copytree(REPOSITORY / "fixtures" / name, project / name)
    for program in programs("reported_bugs")[::5]:
        program.write(project)
    rows = python("-m", "tensorlint", "--no-cache", "--jobs=1", "--output-format=json").json
    assert len(rows) > 10
    for path in sorted(project.rglob("*.py")):
        found = await client.open(path, path.read_text("utf-8") + "\n")  # unsaved, so not cached
        client.close(path)
        assert [
            (
                *(each.code, each.severity.name.lower(), each.message.partition("\n")[0]),
                *(each.range.start.line + 1, each.range.start.character + 1),
                [step.message for step in each.related_information],
            )
            for each in found
        ] == [
            (
                *(row["code"], row["severity"], row["message"], row["line"], row["column"]),
                [step["message"] for step in row["trail"]],
            )
            for row in rows
            if project / row["filename"] == path
        ]


async def test_another_file_counts_as_it_is_in_the_editor_or_else_on_disk(client, project):
    write({"helper.py": HELPER, "user.py": USER})
    helper, user = project / "helper.py", project / "user.py"
    (finding,) = await client.open(user)
    steps = [step.location for step in finding.related_information]
    assert (helper.as_uri(), 4) in [(step.uri, step.range.start.line) for step in steps]

    plain = HELPER.replace(".transpose(0, 1)", "")
    await client.open(helper, plain)
    assert await client.next_findings(user.as_uri()) == []
    client.close(helper)
    assert places(await client.next_findings(user.as_uri())) == [(4, "TNS101")]

    client.hint_refreshes = asyncio.Queue()
    write({"helper.py": plain})
    client.changed_on_disk(helper)
    assert await client.next_findings(user.as_uri()) == []
    await asyncio.wait_for(client.hint_refreshes.get(), PATIENCE)
    assert (await client.labels(user))[3] == "float32[3, 4]"
    assert [wish.method for wish in client.registrations] == ["workspace/didChangeWatchedFiles"]


async def test_what_a_slow_caller_shows_stays_while_it_runs_again(client, project):
    write({"model.py": FLATTENS, "train.py": CALLS + "# padding\n" * 3000})
    path = project / "model.py"
    assert places(await client.open(path)) == [(2, "TNS101")]
    assert places(await client.edit(path, f"\n\n{FLATTENS}")) == [(4, "TNS101")]
    # The line is as it was, so only the caller's run can show that it is now right.
    cured = FLATTENS.replace(":\n", ":\n    x = x.contiguous()\n")
    client.type(path, FLATTENS)
    assert places(await client.edit(path, cured)) == [(3, "TNS101")]
    assert await client.next_findings(path.as_uri()) == []


async def test_each_folder_has_its_own_settings_and_they_may_change(client, project):
    write({"one/pyproject.toml": settings('ignore = ["TNS101"]'), "two/pyproject.toml": ""})
    one, two = project / "one/a.py", project / "two/a.py"
    assert await client.open(one, BAD) == []
    assert places(await client.open(two, BAD)) == [(5, "TNS101")]

    write({"one/pyproject.toml": settings("ingore = []")})
    client.changed_on_disk(project / "one/pyproject.toml")
    (failure,) = await client.next_findings(one.as_uri())
    assert failure.message.startswith("not checked: ") and "`ingore`" in failure.message

    write({"one/pyproject.toml": settings("")})
    client.changed_on_disk(project / "one/pyproject.toml")
    assert places(await client.next_findings(one.as_uri())) == [(5, "TNS101")]


async def test_an_edit_is_checked_against_a_record_once_there_is_one(client, project):
    fixtures, path = REPOSITORY / "fixtures/recording", project / "train.py"
    write({file.name: file.read_text() for file in fixtures.glob("project/*.py")})
    assert await client.open(path, path.read_text().replace("s.reshape", "s.view")) == []

    async def recorded(text):
        write({".tensorlint-facts.json": text})
        client.changed_on_disk(project / ".tensorlint-facts.json")
        return await client.next_findings(path.as_uri())

    assert places(await recorded((fixtures / "version-1.json").read_text())) == [(35, "TNS101")]
    (failure,) = await recorded('{"version": 99}')
    assert failure.message.startswith("not checked: ") and "facts.json" in failure.message


async def test_a_buffer_that_is_no_file(client):
    assert places(await client.open("untitled:Untitled-1", BAD)) == [(5, "TNS101")]


async def test_hints_stand_at_the_ends_of_lines(client, project):
    path = project / "a.py"
    text = "import torch\nn = 2\nx = torch.ones(n, 6)  # 😋\nq, k = x.chunk(2, 1)\n"
    await client.open(path, text + "a, b = x[0], x[:, 0].long()\n")
    hints = await client.hints(path)
    assert [(hint.position.line + 1, hint.position.character, hint.label) for hint in hints] == [
        (3, 26, "float32[2, 6]"),
        (4, 20, "float32[2, 3]"),
        (5, 27, "a: float32[6]"),
        (5, 27, "b: int64[2]"),
    ]
    assert len(await client.hints(path, stretch(4, 0, 20))) == 1


async def test_a_hover_gives_each_fact_with_its_origin_or_why_it_is_unknown(client, project):
    path = project / "a.py"
    await client.open(
        path, "import torch, lib\nx = torch.ones(2, 3).half()\ny = x.t()\nz = lib.f()"
    )
    hover = await client.hover(path, 3, 0)
    assert hover.range == stretch(3, 0, 1)
    for part in ("dtype: float16", "shape: [3, 2]", "device: cpu", "strides", "grad: not required"):
        assert part in hover.contents.value
    assert f"[a.py:2](<{path.as_uri()}#L2>)" in hover.contents.value
    assert "unknown (" in (await client.hover(path, 4, 0)).contents.value
    assert await client.hover(path, 1, 2) is None
    assert await client.hover(path, 99, 99) is None
    assert await client.hover(project / "closed.py", 1, 0) is None


async def test_fixes_and_noqa(client, project):
    path = project / "a.py"
    await client.open(path, BAD)
    fix, noqa, everything = await client.actions(path)
    assert (fix.is_preferred, applied(fix, BAD), applied(everything, BAD)) == (True, GOOD, GOOD)
    assert await client.actions(path, only=["source.fixAll"]) == [everything]
    assert await client.actions(path, stretch(1, 0, 0), only=["quickfix"]) == []
    assert await client.edit(path, applied(noqa, BAD)) == []

    client.type(path, WRAPS)
    fix, noqa = await client.actions(path)
    assert fix.title.endswith("(unsafe)") and not fix.is_preferred
    assert await client.edit(path, applied(fix, WRAPS)) == []


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_columns_count_as_the_editor_does(client, project, start, end):
    path = project / "a.py"
    line = f'{start}import torch; é = "😋"; torch.ones(2, 3).t().view(-1)'
    (finding,) = await client.open(path, f"{line}{end}")
    column = len(line[: line.index("view")].encode("utf-16-le")) // 2
    assert finding.range.start.character <= column < finding.range.end.character
    fix, *_ = await client.actions(path)
    assert applied(fix, line) == line.replace("view", "reshape")
    assert await client.edit(path, "reshape", stretch(1, column, column + 4)) == []


async def test_only_the_protocols_line_ends_count_in_an_edit(client, project):
    path = project / "a.py"
    assert await client.open(path, f"# \f \u2028 \x85\n{GOOD}") == []
    assert places(await client.edit(path, "view", stretch(6, 29, 36))) == [(6, "TNS101")]


async def test_a_syntax_error_costs_only_what_depends_on_it(client, project):
    path = project / "a.py"
    broken = TWO_FUNCTIONS.replace("a.t()", "a.permute(1,")
    assert places(await client.open(path, broken)) == [(6, "TNS001"), (13, "TNS101")]
    assert await client.labels(path) == {5: "float32[2, 3]", 12: "float32[5, 4]"}
    fix, _ = await client.actions(path)
    assert fix.title.endswith("(unsafe)")
    assert places(await client.edit(path, TWO_FUNCTIONS)) == [(13, "TNS101")]
    assert list(await client.labels(path)) == [5, 6, 7, 12]


async def test_a_half_typed_safeguard_raises_no_alarm_and_an_old_finding_stays(client, project):
    path = project / "a.py"
    good = "import torch\ndef f():\n    x = torch.ones(2, 3)\n    pass\n    return x.t().view(-1)\n"
    half_typed = good.replace("pass", "x.t_(")
    assert places(await client.open(path, good.replace("pass", "x.t_()"))) == []
    assert places(await client.edit(path, half_typed)) == [(4, "TNS001")]
    assert places(await client.edit(path, good)) == [(5, "TNS101")]
    assert places(await client.edit(path, half_typed)) == [(4, "TNS001"), (5, "TNS101")]


async def test_a_notebook(client, project):
    uri = (project / "study.ipynb").as_uri()
    title, maker, user, extra = (f"vscode-notebook-cell:/study.ipynb#{n}" for n in range(4))
    client.versions.update(dict.fromkeys([title, maker, user, extra], 1))
    items = [
        types.TextDocumentItem(title, "markdown", 1, "# Not (Python"),
        types.TextDocumentItem(maker, "python", 1, "%pip list\nimport torch\nx = torch.ones(2, 3)"),
        types.TextDocumentItem(user, "python", 1, "y = x.t()\ny.view(-1)"),
    ]
    cells = [types.NotebookCell(types.NotebookCellKind.Code, item.uri) for item in items]
    notebook = types.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))

    def change(**changes):
        event = types.NotebookDocumentChangeEvent(
            cells=types.NotebookDocumentCellChanges(**changes)
        )
        document = types.VersionedNotebookDocumentIdentifier(2, uri)
        client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(document, event))

    (finding,) = await client.next_findings(user)
    assert places([finding]) == [(2, "TNS101")]
    assert finding.related_information[0].location.uri == user
    assert await client.next_findings(title) == []
    assert await client.labels(maker) == {3: "float32[2, 3]"}
    assert "cell 2:3" in (await client.hover(user, 1, 0)).contents.value
    fix, *_ = await client.actions(user)
    assert applied(fix, items[2].text) == "y = x.t()\ny.reshape(-1)"

    added = types.NotebookCell(types.NotebookCellKind.Code, extra)
    item = types.TextDocumentItem(extra, "python", 1, "x = x.t()")
    array = types.NotebookCellArrayChange(2, 0, [added])
    change(structure=types.NotebookDocumentCellChangeStructure(array, [item]))
    assert await client.next_findings(user) == []

    client.versions[extra] = 2
    document = types.VersionedTextDocumentIdentifier(2, extra)
    typed = [change_to("\nz = (", stretch(1, 9, 9))]
    change(text_content=[types.NotebookDocumentCellContentChanges(document, typed)])
    assert places(await client.next_findings(extra)) == [(2, "TNS001")]
    assert await client.labels(extra) == {1: "float32[3, 2]"}

    closed = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(uri), [])
    client.notebook_document_did_close(closed)
    assert await client.next_findings(extra) == []


async def test_only_the_last_of_quick_edits_is_answered(client, project):
    path = project / "a.py"
    await client.open(path, GOOD)
    worker = client.worker
    worker.suspend()  # so that each edit arrives while an earlier check is under way
    client.type(path, GOOD + "x = torch.ones(1)\n")
    asked = asyncio.create_task(client.labels(path))
    for size in range(2, 30):
        await asyncio.sleep(0)
        client.type(path, BAD + f"x = torch.ones({size})\n")
    await client.hover(project / "closed.py", 1, 0)  # the server has read all before it
    worker.resume()
    first = await asyncio.wait_for(client.published[path.as_uri()].get(), PATIENCE)
    assert (first.version, places(first.diagnostics)) == (30, [(5, "TNS101")])
    assert await asked == {6: "float32[29]"}


async def test_the_server_outlives_its_worker(client, project):
    path = project / "a.py"
    await client.open(path, GOOD)
    worker = client.worker
    worker.suspend()
    client.type(path, BAD)
    await client.hover(project / "closed.py", 1, 0)
    worker.kill()
    assert places(await client.next_findings(path.as_uri())) == [(5, "TNS101")]
    assert client.worker != worker
