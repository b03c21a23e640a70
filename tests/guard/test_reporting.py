"""`tensorlint run`: what it reports, where, and how it ends."""

import gc
import json
import multiprocessing

import pytest
import torch

from runtime_guard import GuardError, guard
from runtime_guard.cli import main
from tests.guard.support import codes

WRAPS = """
    import torch
    pixels = torch.tensor([1, 200], dtype=torch.uint8)
    for _ in range(3):
        darker = pixels - 2
"""
TRAINS = """
    import torch
    weights = [torch.ones(1, requires_grad=True) for _ in range(2)]
    optimizers = [torch.optim.SGD([weight], lr=0.1) for weight in weights]
    for step in range(7):
        for optimizer in optimizers:
            torch.zeros(1).log()
            optimizer.step()
"""


def test_a_finding_is_printed_once_counted_and_written_as_json(run):
    done = run(WRAPS + "    print(darker.tolist())")
    assert (done.status, done.out) == (1, "[255, 198]\n")
    assert done.err.count("help:") == 1
    (finding,) = done.findings
    assert finding["message"] == "uint8 `sub` wrapped around: -1 became 255 (3 times)"
    assert (finding["name"], finding["filename"], finding["line"]) == (
        "uint8-wraparound",
        "train.py",
        4,
    )
    assert [step["line"] for step in finding["trail"]] == [2]


def test_an_error_keeps_its_type_and_message_and_gains_a_note(run):
    done = run("""
        import numpy as np, torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2))
        batch = torch.from_numpy(np.ones(2))
        batch = torch.stack([batch, batch])
        try:
            model(batch)
        except RuntimeError as error:
            print(error, *error.__notes__, sep="\\n")
    """)
    message, heading, first, second, *_ = done.out.splitlines()
    assert "same dtype" in message
    assert heading == "tensorlint: TNS302 float64-into-model at train.py:6 in `0`"
    assert first == (
        "  operand 1: float64[2, 2] on cpu; made by `stack` at train.py:4,"
        " from `from_numpy` at train.py:3"
    )
    assert second.startswith("  operand 2: float32[2, 2] on cpu, requires grad")
    assert (done.status, [finding["code"] for finding in done.findings]) == (1, ["TNS302"])


@pytest.mark.parametrize(
    ("ending", "status", "shown"),
    [
        ("raise SystemExit(7)", 7, ""),
        ("raise SystemExit", 1, ""),
        ("raise SystemExit('gave up')", 1, "gave up"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt"),
        ("import os; os.chdir('..'); {}['key']", 1, "KeyError: 'key'"),
    ],
)
def test_the_report_is_written_however_the_script_ends(run, ending, status, shown):
    done = run(f"{WRAPS}    {ending}")
    assert (done.status, len(done.findings)) == (status, 1)
    assert shown in done.err
    assert "runtime_guard" not in done.err


def test_a_clean_run_says_so(run):
    done = run("import torch; torch.ones(1) + 1")
    assert (done.status, done.findings, done.err) == (0, [], "tensorlint: no findings\n")


def test_strict_and_contracts_stop_the_script(run):
    done = run(WRAPS + "    print('end')", "--strict")
    assert (done.status, done.out, codes(done.err)) == (1, "", ["TNS301"])
    source = "import torch; torch.ones(2, 3).t().exp(); print('end')"
    for contract in ("--dtype=half", "--device=cuda", "--contiguous"):
        done = run(source, contract, "--ops", "exp,log")
        assert (done.status, done.out, codes(done.err)) == (1, "", ["TNS010"])


@pytest.mark.parametrize("comment", ["# noqa: TNS301", "# tensorlint: ignore[uint8-wraparound]"])
def test_comments_hide_findings(run, comment):
    assert run(f"{WRAPS.rstrip()}  {comment}", "--strict").status == 0


def test_settings_and_flags_choose_the_rules(run, tmp_path):
    assert run(WRAPS, "--ignore", "TNS3").status == 0
    assert run(WRAPS, "--select", "non-finite").status == 0
    assert run(WRAPS, "--no-values").status == 0
    (tmp_path / "pyproject.toml").write_text('[tool.tensorlint]\nignore = ["TNS301"]')
    assert run(WRAPS).status == 0
    assert run(WRAPS, "--extend-select", "TNS301").status == 1


def test_output_formats(run):
    sarif = run(WRAPS, "--output-format", "sarif").err.partition("\n")[2]
    assert json.loads(sarif)["runs"][0]["results"][0]["ruleId"] == "TNS301"
    assert run(WRAPS, "--output-format", "github").err.count("::error ") == 1


def test_every_counts_a_round_of_all_optimizers_as_one_step(run):
    assert "(14 times)" in run(TRAINS).findings[0]["message"]
    done = run(TRAINS, "--every", "3")
    assert "(5 times)" in done.findings[0]["message"]
    assert "1 finding in 7 optimizer steps" in done.err
    assert "skipped values on steps between samples: 4" in done.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dtype", "floaty"], "--dtype"),
        (["--device", "gpu"], "--device"),
        (["--every", "0"], "--every"),
        (["--select", "TNS999"], "TNS999"),
        (["--report", "missing/report.json"], "cannot write"),
        (["--report", "train.py"], "JSON file"),
        (["--stritc"], "--stritc"),
        (["missing.py"], "missing.py: no such file"),
        (["--precision-report", "--no-values"], "--no-values"),
    ],
)
def test_wrong_usage_is_refused_before_the_script_runs(run, options, cause):
    done = run("print('ran')", *options)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_a_script_must_be_named(capsys):
    assert main([]) == 2
    assert "name a script" in capsys.readouterr().err


def test_a_decorated_step_reports_a_line_once(capsys):
    @guard()
    def step():
        return torch.zeros(1).log()

    for _ in range(5):
        step()
    stderr = capsys.readouterr().err
    assert (stderr.count("help:"), stderr.count("1 finding")) == (1, 1)


@pytest.mark.filterwarnings("ignore")
def test_a_worker_of_a_guarded_block_reports_to_it_and_may_stay_on_the_cpu(capfd):
    def collate(rows):
        return (torch.stack(rows) @ torch.ones(1, 1)).log()

    loader = torch.utils.data.DataLoader(
        torch.zeros(3, 1), num_workers=1, collate_fn=collate, multiprocessing_context="fork"
    )
    with guard(device="cuda"):
        assert len(list(loader)) == 3
    assert "(3 times)" in capfd.readouterr().err.partition("1 finding")[2]
    with pytest.raises(GuardError, match="TNS603"), guard(strict=True):
        list(loader)
    gc.collect()  # torch leaves the iterator, and so its worker, in a cycle with the error
    assert not multiprocessing.active_children()
