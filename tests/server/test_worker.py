"""The worker process, under the supervisor alone."""

import asyncio

import pytest

from tensorlint.server import jobs, supervisor
from tensorlint.server.supervisor import Supervisor
from tests.cli.support import BAD

pytestmark = pytest.mark.asyncio

# The real worker, whose interpreter does not finish a file that says so.
ENDLESS = """
import sys
sys.path[:] = sys.argv[1:]
from tensorlint.engine import analysis
from tensorlint.server import worker
interpret = analysis.interpret
def endless(source, project):
    open(source.path + ".started", "w").close()
    while "endless" in source.text:
        interpret(source, project)
    return interpret(source, project)
analysis.interpret = endless
worker.main()
"""


def check(worker, folder, revision, text):
    buffer = jobs.Buffer(str(folder / "a.py"), (jobs.Cell(text),))
    return worker.ask(jobs.Snapshot(revision, 0, (buffer,)), jobs.Check(buffer, folder))


async def test_a_stale_check_is_stopped_and_the_process_kept(project, monkeypatch):
    monkeypatch.setattr(supervisor, "_START", ENDLESS)
    monkeypatch.setattr(supervisor, "_PATIENCE_SECONDS", 120)  # a busy machine is no stuck worker
    worker = Supervisor()
    # Long, so that threads take turns inside the interpreter, and not where files are looked up.
    text = BAD + "n = 1\n" * 2000 + "# endless\n"
    stale = asyncio.create_task(check(worker, project, 1, text))
    while not (project / "a.py.started").exists():
        assert not stale.done()
        await asyncio.sleep(0.02)
    process = worker._process
    stale.cancel()
    reply = await check(worker, project, 2, BAD)
    assert [finding.code for finding in reply.findings] == ["TNS101"]
    assert worker._process is process

    process.stdin.close()  # as when the server is killed
    assert await process.wait() == 0


async def test_a_job_that_kills_every_worker_is_a_failure(project, monkeypatch):
    monkeypatch.setattr(supervisor, "_START", "raise SystemExit(7)")
    reply = await check(Supervisor(), project, 1, BAD)
    assert reply == jobs.Failure("the worker process ended with status 7")


async def test_a_worker_that_cannot_be_stopped_is_replaced(project, monkeypatch):
    monkeypatch.setattr(supervisor, "_START", "import time; time.sleep(600)")
    monkeypatch.setattr(supervisor, "_PATIENCE_SECONDS", 0)
    worker = Supervisor()
    stale = asyncio.create_task(check(worker, project, 1, BAD))
    while worker._process is None:
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.02)
    stale.cancel()
    monkeypatch.setattr(supervisor, "_START", "raise SystemExit(7)")
    assert (await check(worker, project, 2, BAD)).reason.endswith("status 7")
