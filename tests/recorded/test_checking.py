"""Edits are checked against what the data was, for as long as its maker stays."""

import json
import subprocess
import sys

import pytest

from tests.recorded.support import RECORD, edit

pytestmark = pytest.mark.usefixtures("recorded")

NO_CAST = "data.py", "[index]).float()", "[index])"
MISTAKES = [
    ("TNS302", *NO_CAST),
    ("TNS301", "data.py", '.astype("float32")', ""),
    ("TNS101", "train.py", "features.reshape", "features.view"),
    ("TNS501", "train.py", "model, head = nn.Linear(10", "model, head = nn.Linear(12"),
    ("TNS501", "train.py", "nn.Linear(10, 2)(batch", "nn.Linear(12, 2)(batch"),
    ("TNS501", "train.py", ".permute(0, 3, 1, 2)", ""),
    ("TNS501", "train.py", "tokens + positions", "tokens * tokens.sum(1)"),
    ("TNS303", "train.py", "torch.rand(BATCH_SIZE, 8, 8, 3", "torch.ones(8, 8, 8, 3, dtype=int"),
]


def test_the_correct_project_gets_no_finding(check):
    assert check().json == []


@pytest.mark.parametrize(("code", "path", "old", "new"), MISTAKES)
def test_a_mistake_is_found_only_with_the_record(check, code, path, old, new):
    edit(path, old, new)
    (finding,) = check().json
    assert finding["code"] == code
    assert (finding["severity"], "recorded" in finding["evidence"]) == ("warning", True)
    assert check("--no-recorded").json == []


def test_a_run_on_the_cpu_refutes_no_warning_about_a_gpu(check):
    edit("train.py", '"rows.npy")).to(device)', '"rows.npy"))')
    assert check().places == check("--no-recorded").places == [("train.py", 31, "TNS205")]


def test_a_layout_holds_only_for_that_of_the_input(check):
    edit("train.py", "features.reshape", "features.view", ".contiguous()", "")
    assert check().json == []  # channels-last pictures give contiguous features


def test_the_trail_names_the_reader(check):
    edit(*NO_CAST)
    steps = [step["message"] for step in check().json[0]["trail"]]
    assert "recorded: `scanlib.read_scan` returned float64[?, 10]" in steps


def test_other_batches_and_sequences_add_no_finding(check):
    edit("train.py", "BATCH_SIZE = 8", "BATCH_SIZE = 5", "=16", "=20", "(16", "(20")
    assert check().json == []


def test_an_entry_survives_moves_and_new_names(check, cli):
    edit("train.py", "features", "tokens_of_picture", "trunk", "net", "def main", "\n\ndef main")
    edit("train.py", "lr=0.1", "lr=0.01", "picture.reshape", "picture.view")
    assert [finding["code"] for finding in check().json] == ["TNS101"]
    assert "expired" not in cli("--gaps").out


def test_a_batch_survives_a_counter_and_a_progress_bar(check):
    loop = "DataLoader(scans, batch_size=BATCH_SIZE, num_workers=int(sys.argv[1]))"
    edit("train.py", f"batch in {loop}", f"step, batch in enumerate(tqdm({loop}))")
    edit("train.py", "model, head = nn.Linear(10", "model, head = nn.Linear(12")
    assert check().places == [("train.py", 36, "TNS501")]


def test_an_entry_expires_with_its_maker(check, cli):
    edit("train.py", "Backbone()", "Backbone(32)", "24", "32", "features.reshape", "features.view")
    assert check().json == []
    assert "train.py:34:20: expired what was recorded of `trunk` in `main`" in cli("--gaps").out


def test_a_batch_expires_with_the_data_set_in_another_file(check):
    edit("train.py", "nn.Linear(10, 2)(batch", "nn.Linear(5, 2)(batch")
    assert len(check("train.py").json) == 1
    edit("data.py", "[index]).float()", "[index]).float()[:5]")
    assert [row["line"] for row in check("train.py").json] == [36]  # `model`, and no longer `probe`


def test_gaps_say_where_a_record_would_help(cli):
    place = "data.py:7:21: unrecorded what `scanlib.read_scan` gives is not known"
    assert place in cli("--gaps", "--no-recorded").out
    assert "unrecorded what `scanlib.read_scan`" not in cli("--gaps").out


def test_the_cache_follows_the_record(check):
    edit(*NO_CAST)
    assert len(check().json) == 1
    edit(RECORD, "float64", "float32")
    assert check().json == []
    edit(RECORD, "float32", "float64")
    RECORD.unlink()
    assert check().json == []


def test_reveal_shows_recorded_facts(cli):
    assert "ndarray float64[?, 10]" in cli("reveal", "data.py").out
    assert "float64" not in cli("reveal", "--no-recorded", "data.py").out


def test_flake8_uses_it_and_loads_no_torch():
    edit(*NO_CAST)
    program = (
        "import sys; from flake8.main.cli import main;"
        "main(['--select=TNS', '-j1', 'train.py']); print({'torch', 'numpy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert [line.split()[:2][-1] for line in done.stdout.splitlines()] == ["TNS302", "set()"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_opens_as_editors_save_it(check, encoding):
    edit(*NO_CAST)
    RECORD.write_bytes(RECORD.read_text().replace("\n", "\r\n").encode(encoding))
    assert len(check().json) == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "needs a newer tensorlint"),
        ('"version": 1,', "", "is not a record"),
        ('  "files"', '<<<<<<< HEAD\n  "files"', "merge conflict"),
        ("\n}\n", "", "cannot be used"),
        ('"shape": ["n0", 10]', '"shape": "wide"', "is malformed"),
    ],
)
def test_a_broken_file_is_an_error_that_names_it(check, record, old, new, cause):
    edit(RECORD, old, new)
    broken, result = RECORD.read_bytes(), check()
    assert result.status == 2
    assert all(part in result.err for part in (RECORD.name, cause, "--no-recorded"))
    assert check("--no-recorded").status == 0
    assert cause in record("train.py", "0", status=2)[1]
    assert RECORD.read_bytes() == broken


def test_odd_but_well_formed_facts_crash_nothing(check):
    stored = json.loads(RECORD.read_text())
    odd = [{"kind": kind} for kind in ("torch", "tuple", "dict", "object", "module", "pandas")]
    odd += [{"kind": "numpy", "shape": [0], "layout": [1, 0], "dtype": "?"}, None]
    for seen in odd:
        for entry in (entry for each in stored["files"].values() for entry in each.values()):
            entry.update(gives=seen, given={"0": seen, "()": seen, "9": seen})
        RECORD.write_text(json.dumps(stored))
        assert check("--no-cache").status in (0, 1)
