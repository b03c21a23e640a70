"""Runs the trials of outcomes.py on a card and in a rehearsal, and prints where they differ."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

OUTCOMES = Path(__file__).with_name("outcomes.py")
LAUNCHERS = {"card": [], "rehearsal": ["-m", "runtime_guard", "--rehearse", "--no-values"]}
SHARDS = max((os.cpu_count() or 2) // 2, 1)


def run(side: str, shard: int, folder: Path, only: str) -> None:
    """Starts again after each trial that ends the process."""
    log = folder / f"{side}{shard}.jsonl"
    options = [str(log), "--shard", str(shard), str(SHARDS), "--only", only]
    command = [sys.executable, *LAUNCHERS[side], str(OUTCOMES), *options]
    log.touch()
    while True:
        size = log.stat().st_size
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.stdout.endswith("finished\n"):
            return
        if log.stat().st_size == size:
            sys.exit(f"the {side} could not run the trials:\n{done.stderr[-2000:]}")


def read(side: str, folder: Path) -> dict[str, str]:
    logs = folder.glob(f"{side}*.jsonl")
    return dict(json.loads(line) for log in logs for line in log.read_text().splitlines())


def verdict(card: str, rehearsal: str) -> str:
    """Two refusals agree whatever their words."""
    if rehearsal == "ends the process" and not card.startswith("raises"):
        return "not simulated"
    refused = [outcome.startswith(("raises", "ends")) for outcome in (card, rehearsal)]
    if all(refused) or card == rehearsal:
        return "agree"
    if any(refused):
        return "only the card refuses" if refused[0] else "only the rehearsal refuses"
    return "other dtypes or devices"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of an op's name, or `idiom`")
    parser.add_argument("--keep", type=Path, help="a folder for the outcomes; a run resumes there")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error(f"this needs an NVIDIA GPU, and torch {torch.__version__} finds none")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2 * SHARDS) as pool:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        jobs = [(side, shard) for side in LAUNCHERS for shard in range(SHARDS)]
        list(pool.map(lambda job: run(*job, folder, options.only), jobs))
        card, rehearsal = read("card", folder), read("rehearsal", folder)
    verdicts = {name: verdict(card[name], rehearsal.get(name, "absent")) for name in sorted(card)}
    for name, found in verdicts.items():
        if found != "agree":
            print(f"{name}: {found}\n  card: {card[name]}\n  rehearsal: {rehearsal.get(name)}")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}:")
    for found, count in Counter(verdicts.values()).most_common():
        print(f"  {found}: {count}")
    return int(set(verdicts.values()) != {"agree"})


if __name__ == "__main__":
    sys.exit(main())
