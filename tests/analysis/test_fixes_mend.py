"""Fixed programs run: a fix mends the bug, not just the crash."""

import subprocess
import sys

from tests.analysis.support import labels_of
from tests.programs import programs

FIXABLE = {"view-noncontiguous", "numpy-requires-grad", "uint8-wraparound", "float64-into-model"}
NO_REMEDY = {
    "camera_yuv_decode.bad.py",  # the difference is stored back into the uint8 array
    "gaussian_vae.bad.py",  # the value goes on to the loss, so it must not be detached
}


def fix(folder):
    command = [sys.executable, "-m", "tensorlint", "--no-cache", "--fix", "--unsafe-fixes", "."]
    assert subprocess.run(command, cwd=folder, capture_output=True).returncode in (0, 1)
    return {path.name: path.read_text() for path in folder.glob("*.py")}


def test_fixed_programs_run_and_a_second_pass_changes_nothing(tmp_path, record):
    originals, folder = {}, tmp_path / "reported_bugs"
    for program in programs(folder.name):
        text = program.text
        rules = {rule for rule, _ in labels_of(text).values()}
        if "# needs: cuda" not in text and rules <= FIXABLE:
            originals[program.name] = text
            program.write(tmp_path)
    fixed = fix(folder)
    assert fix(folder) == fixed
    changed = sorted(name for name in fixed if fixed[name] != originals[name])
    assert {name for name in fixed if ".bad" in name} - set(changed) == NO_REMEDY
    runs = record(tmp_path, [folder / name for name in changed])
    errors = {name: run["error"] for name, run in zip(changed, runs, strict=True)}
    print(f"{sum('.bad' in name for name in changed)} faulty programs fixed")
    assert {name: error for name, error in errors.items() if error} == {}
