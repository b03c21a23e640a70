"""What a run notes, and that noting it changes nothing."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.recorded.support import FIXTURES, INSTALLED, RECORD, edit, entries

pytestmark = pytest.mark.usefixtures("project")


def script(text, name="job.py"):
    Path(name).write_text("import numpy as np, scanlib, torch\n" + textwrap.dedent(text))
    return name


def python(*arguments):
    env = {**os.environ, "PYTHONPATH": str(INSTALLED), "OMP_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)


def test_a_run_is_unchanged_and_so_is_the_file_of_a_second_one(record):
    plain = record("train.py", "0", flags=())[0]
    assert record("train.py", "0")[0] == plain
    assert RECORD.read_text() == (FIXTURES / "version-1.json").read_text()
    written = RECORD.stat().st_mtime_ns
    assert "unchanged" in record("train.py", "1")[1]  # with a worker
    assert RECORD.stat().st_mtime_ns == written
    assert not any(b"__tensorlint__" in each.read_bytes() for each in Path().rglob("*.pyc"))


def test_it_holds_no_data_no_path_and_no_device_of_a_run_on_the_cpu():
    text = (FIXTURES / "version-1.json").read_text()
    assert "read_patients" in text
    assert not any(word in text for word in ("Ada", "patient_17", "rows.npy", '"/', "device"))


def test_further_runs_add_and_keep_only_what_all_agree_on(record):
    np.save("other.npy", np.zeros((7, 10), "float32"))
    name = script("import sys\nrows = np.load(sys.argv[1])")
    record(name, "rows.npy")
    assert entries()["np.load"]["gives"]["dtype"] == "float64"
    record(script("scanlib.read_sample(0)", "second.py"))
    for data in ("other.npy", "rows.npy"):
        record(name, data)
        assert entries()["np.load"]["gives"]["dtype"] is None
    assert entries()["np.load"]["gives"]["shape"] == ["n0", 10]
    assert "scanlib.read_sample" in entries()


def test_a_loop_is_noted_without_its_counter(record):
    loader = "torch.utils.data.DataLoader(np.load('rows.npy'), batch_size=4)"
    record(script(f"for step, rows in enumerate({loader}): pass"))
    assert entries()["torch.utils.data.DataLoader"]["gives"]["shape"] == ["n0", 10]


def test_a_run_drops_what_has_expired(record):
    record(script("rows = np.load('rows.npy')"))
    assert "(1 new, 1 expired)" in record(script("rows = scanlib.read_scan('rows.npy')"))[1]
    assert [*entries()] == ["scanlib.read_scan"]


def test_a_length_that_the_run_was_set_to_is_only_an_example(record):
    text = """
        import types
        options = types.SimpleNamespace(window=int("10"))
        rows = np.load("rows.npy")
    """
    record(script(text))
    assert entries()["np.load"]["gives"]["shape"] == ["n0", None]


def test_an_edit_during_the_run_does_not_pass_for_the_recorded_code(record, cli):
    text = """
        import pathlib
        rows = np.load("rows.npy")
        me = pathlib.Path(__file__)
        me.write_text(me.read_text().replace("rows.npy", "x.npy"))
    """
    record(script(text))
    assert "expired what was recorded of `np.load`" in cli("--gaps", "job.py").out


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_probes_leave_python_as_it_is(record):
    text = '''
        import dataclasses, inspect, pickle, sys
        class Base:
            def name(self, b=2): return "base"
        class Heir(Base):
            def name(self, value=None):
                """Kept."""
                return super().name(), self.__hidden(), sorted(locals())
            def __hidden(self): return sys._getframe(1).f_code.co_name
        @dataclasses.dataclass
        class Point:
            x: np.ndarray
        def closing():
            try: yield from range(3)
            finally: print("closed")
        for number in closing(): break
        match Point(np.load("rows.npy")), np.pi:
            case Point(x=rows), np.pi: print(f"{len(rows)=}")
        print("é", [each.shape for each in (scanlib.read_scan("rows.npy"),)])
        print(Heir().name(), Heir.name.__doc__, type(pickle.loads(pickle.dumps(Point(1)))))
        print(inspect.getsource(Base), [*(n := 3 for _ in iter([1]))], n, max(*[1, 2], **{}))
        @torch.jit.script
        def doubled(x: torch.Tensor): return x.repeat(2)
        print(doubled(torch.ones(1)), torch.fx.symbolic_trace(lambda x: x.relu()).code)
        try: scanlib.read_scan(None)
        except TypeError as error: print(error.__traceback__.tb_lineno)
    '''
    assert record(script(text))[0] == record("job.py", flags=())[0]
    assert {"np.load", "scanlib.read_scan"} <= entries().keys()


def test_the_guard_blames_the_same_place(record):
    name = script("torch.nn.Linear(10, 2)(torch.from_numpy(scanlib.read_scan('rows.npy')))")
    for flags in (["--report=plain.json"], ["--report=recorded.json", "--record"]):
        record(name, flags=flags, status=1)
    assert json.loads(Path("plain.json").read_text())[0]["code"] == "TNS302"
    assert Path("plain.json").read_text() == Path("recorded.json").read_text()


def test_a_run_with_nothing_to_note_says_so(record):
    assert "recorded nothing" in record(script("torch.ones(2) + 1"))[1]
    assert not RECORD.exists()


def test_steps_end_a_real_run_whose_spawned_worker_records():
    edit("train.py", "    scanlib.for_each(", "    (")
    edit("train.py", "[1]))", "[1]), multiprocessing_context='spawn')")
    done = python("-m", "runtime_guard", "--record", "--steps=2", "train.py", "1")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1), done.stderr
    assert "the run stopped after 2 optimizer steps" in done.stderr
    assert "rehears" not in done.stderr
    assert entries()["scanlib.read_sample"]["scope"] == "Scans.__getitem__"


def test_pytest_records_and_a_rehearsal_tells_devices(check):
    text = """
        def test_tokens():
            ids = scanlib.read_tokens(2, 5)
            table = torch.nn.Embedding(50, 4).cuda()
            assert table(ids.cuda()).shape == (2, 5, 4)
    """
    script(text, "test_it.py")
    flags = ["--tensor-record", "--tensor-rehearse", "-p", "no:hypothesispytest"]
    done = python("-m", "pytest", *flags)
    assert (done.returncode, "recorded 1 value" in done.stdout) == (0, True), done.stdout
    edit("test_it.py", "ids.cuda()", "ids")
    assert check("test_it.py").places == [("test_it.py", 6, "TNS205")]
    assert check("test_it.py", "--no-recorded").places == []


@pytest.mark.frameworks
def test_ranks_merge_their_notes():
    text = """
        import os
        scanlib.read_sample(0) if os.environ["RANK"] == "0" else scanlib.read_scan("rows.npy")
    """
    launch = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    done = python(*launch, "-m", "runtime_guard", "--record", script(text))
    assert sorted(entries()) == ["scanlib.read_sample", "scanlib.read_scan"], done.stderr


def test_one_runs_gpu_is_not_that_of_a_program_which_chooses_none(check):
    script("def predict(model, x):\n    return model(x)\n", "inference.py")
    text = """
        import inference
        net = torch.nn.Sequential(torch.nn.Linear(4, 2)).cuda()
        inference.predict(net, torch.ones(3, 4).cuda())
    """
    done = python("-m", "runtime_guard", "--record", "--rehearse", script(text))
    assert done.returncode == 0, done.stderr
    demo = "import inference\ninference.predict(scanlib.load(), torch.ones(3, 4))\n"
    assert check(script(demo, "demo.py")).places == []
    assert check(script(f"{demo}torch.cuda.synchronize()\n", "demo.py")).places != []
