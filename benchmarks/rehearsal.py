"""Step time in a rehearsal, with the guard on as `run --rehearse` has it, over the plain CPU's.

A rehearsal cannot be undone, so each variant has a process of its own. They take turns in every
round, on one thread, timed by their CPU clocks; each figure is the median of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import statistics
import time
from multiprocessing.connection import Connection

import torch
from torch import nn

from benchmarks.guard import MODELS
from runtime_guard import guard
from runtime_guard._rehearsal import start
from runtime_guard._rehearsal.plan import Plan

PLAIN, FLOAT32, FLOAT16 = VARIANTS = ("plain", "rehearsed", "under float16 autocast")


def serve(name: str, variant: str, orders: Connection) -> None:
    """Answers each number of steps with the seconds that they took, and their losses."""
    device = "cpu" if variant == PLAIN else "cuda"
    if variant != PLAIN:
        start.install(Plan())
    torch.manual_seed(0)
    model, batch = MODELS[name]()
    batch, labels = batch.to(device), torch.randint(10, (len(batch),)).to(device)
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=1e-4)
    scaler = torch.amp.GradScaler(device, init_scale=256.0, enabled=variant == FLOAT16)
    with contextlib.nullcontext() if variant == PLAIN else guard():
        while steps := orders.recv():
            began, losses = time.process_time(), []
            for _ in range(steps):
                optimizer.zero_grad()
                with torch.autocast(device, enabled=variant == FLOAT16):
                    loss = nn.functional.cross_entropy(model(batch), labels)
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                losses.append(loss.item())
            orders.send((time.process_time() - began, losses))


def row(name: str, rounds: int) -> str:
    orders = {}
    for variant in VARIANTS:
        orders[variant], theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(
            target=serve, args=(name, variant, theirs), daemon=True
        ).start()
        theirs.close()

    def turn(steps: int) -> dict[str, tuple[float, list[float]]]:
        answers = {}
        for variant, pipe in orders.items():
            pipe.send(steps)
            answers[variant] = pipe.recv()
        return answers

    turn(2)
    steps = max(3, round(0.2 / turn(2)[PLAIN][0]))
    turns = [turn(steps) for _ in range(rounds)]
    for pipe in orders.values():
        pipe.send(0)
    base = statistics.median(t[PLAIN][0] for t in turns) / steps
    ratios = [statistics.median(t[v][0] / t[PLAIN][0] for t in turns) for v in VARIANTS[1:]]
    is_same = all(t[PLAIN][1] == t[FLOAT32][1] for t in turns)
    cells = [name, f"{base * 1000:.1f}", *(f"{r:.2f}" for r in ratios), "yes" if is_same else "no"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    options, _ = parser.parse_known_args()  # `make bench-guard` gives both benchmarks its options
    torch.set_num_threads(1)
    print("| Model | ms a step |", " | ".join(VARIANTS[1:]), "| bit-identical float32 losses |")
    print("|---" * (len(VARIANTS) + 2) + "|", flush=True)
    for name in MODELS:
        print(row(name, options.rounds), flush=True)


if __name__ == "__main__":
    main()
