"""Step time under the guard over step time without it, beside `detect_anomaly`.

The variants take turns in every round, on one thread, timed by the process's CPU clock, so that
other load on the machine falls on all alike. On a GPU they are timed by the wall clock. Each figure
is the median of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from runtime_guard import guard

Step = Callable[[], None]
Job = tuple[nn.Module, torch.Tensor]  # a model and its batch

VARIANTS: dict[str, Callable[[], Any]] = {
    "unguarded": contextlib.nullcontext,
    "empty mode": torch.overrides.BaseTorchFunctionMode,
    "no values": lambda: guard(values=False),
    "values": guard,
    "detect_anomaly": torch.autograd.detect_anomaly,
}


def trainer(model: nn.Module, batch: torch.Tensor, device: str) -> Step:
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=1e-4)
    batch, labels = batch.to(device), torch.randint(10, (len(batch),)).to(device)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()

    return step


def mlp() -> Job:
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*layers), torch.randn(32, 64)


def cnn() -> Job:
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in ((3, 16), (16, 32))
    ]
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(512, 10))
    return model, torch.randn(16, 3, 16, 16)


def transformer(width: int, depth: int, batch: int, length: int) -> Job:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    head = nn.Flatten(), nn.Linear(length * width, 10)
    model = nn.Sequential(nn.Embedding(100, width), nn.TransformerEncoder(layer, depth), *head)
    return model, torch.randint(100, (batch, length))


MODELS: dict[str, Callable[[], Job]] = {
    "Small MLP": mlp,
    "Small CNN": cnn,
    "Small Transformer": lambda: transformer(32, 2, 4, 16),
    "Transformer": lambda: transformer(128, 4, 12, 64),
}
GPU_MODELS = {**MODELS, "Large Transformer": lambda: transformer(1024, 12, 32, 512)}


def clock(device: str) -> float:
    if device == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def seconds_a_step(step: Step, variant: str, steps: int, device: str) -> float:
    with contextlib.redirect_stderr(io.StringIO()) as stderr, VARIANTS[variant]():
        start = clock(device)
        for _ in range(steps):
            step()
        elapsed = clock(device) - start
    if "TNS" in stderr.getvalue() or "internal error" in stderr.getvalue():
        raise SystemExit(stderr.getvalue())
    return elapsed / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    rounds, device = options.rounds, options.device
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    hardware = "the CPU" if device == "cpu" else torch.cuda.get_device_name()
    print(f"torch {torch.__version__} on {hardware}, {rounds} rounds")
    print("| Model | ms a step |", " | ".join(list(VARIANTS)[1:]), "|")
    print("|---" * (len(VARIANTS) + 1) + "|")
    for name, build in (MODELS if device == "cpu" else GPU_MODELS).items():
        torch.manual_seed(0)
        step = trainer(*build(), device)
        for variant in VARIANTS:
            seconds_a_step(step, variant, 2, device)
        steps = max(3, round(0.1 / seconds_a_step(step, "unguarded", 2, device)))
        times = [
            {v: seconds_a_step(step, v, steps, device) for v in VARIANTS} for _ in range(rounds)
        ]
        ratios = [statistics.median(t[v] / t["unguarded"] for t in times) for v in VARIANTS]
        base = statistics.median(t["unguarded"] for t in times)
        print(f"| {name} | {base * 1000:.1f} |", *(f"{r:.2f} |" for r in ratios[1:]), flush=True)


if __name__ == "__main__":
    main()
