"""What "cuda" does with our idioms and the samples of torch's op database, real or rehearsed.

    python tools/gpu/outcomes.py OUTCOMES.jsonl [--shard I N] [--only TEXT]

Each line holds a trial's name and its outcome. A trial that ends the CUDA context ends the process
with status 3, and the same command then goes on after it.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import os
import runpy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
CONTEXT_LOST = 3
IDIOMS = Path(__file__).parents[2] / "fixtures" / "guard" / "rehearsal" / "idioms.py"

Trial = tuple[str, Callable[[], str]]


class Sample:
    def __init__(self, op: Any, sample: Any) -> None:
        self.op = op
        self.leaves, self.tree = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [n for n, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor)]

    def __str__(self) -> str:
        return "".join(str(list(self.leaves[n].shape)) for n in self.tensors).replace(" ", "")

    def is_plain(self) -> bool:
        return all(self.leaves[n].numel() for n in self.tensors)

    def run(self, on_cpu: list[int], autocast: bool = False, backward: bool = False) -> str:
        leaves = [self._placed(n, n in on_cpu, backward) for n in range(len(self.leaves))]
        first, args, kwargs = tree_unflatten(leaves, self.tree)
        with torch.autocast("cuda", enabled=autocast):
            results = tree_leaves(self.op(first, *args, **kwargs))
        results = [result for result in results if isinstance(result, torch.Tensor)]
        if backward:
            roots = [result for result in results if result.requires_grad]
            inputs = [leaves[n] for n in self.tensors if leaves[n].requires_grad]
            seeds = [torch.ones_like(root) for root in roots]
            gradients = roots and torch.autograd.grad(roots, inputs, seeds, allow_unused=True)
            results = [gradient for gradient in gradients if gradient is not None]
        return " ".join(f"{str(t.dtype)[6:]}@{t.device.type}" for t in results[:4])

    def _placed(self, index: int, on_cpu: bool, needs_grad: bool) -> Any:
        leaf = self.leaves[index]
        if isinstance(leaf, torch.Tensor):
            leaf = leaf.detach().clone() if on_cpu else leaf.detach().cuda()
            return leaf.requires_grad_(needs_grad and leaf.is_floating_point())
        return "cuda" if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf


def samples_of(op: Any, dtype: torch.dtype, most: int) -> list[Sample]:
    samples = []
    torch.manual_seed(0)
    with contextlib.suppress(Exception):  # some cannot be made in a dtype that the op lacks
        for sample in itertools.islice(op.sample_inputs("cpu", dtype), most):
            samples.append(Sample(op, sample))
    return [sample for sample in samples if sample.is_plain()]


def deterministically(sample: Sample) -> str:
    torch.use_deterministic_algorithms(True)
    try:
        return sample.run([], backward=True)
    finally:
        torch.use_deterministic_algorithms(False)


def trials_of(op: Any) -> Iterator[Trial]:
    for dtype in DTYPES:
        samples = samples_of(op, dtype, 4)
        if not samples:
            continue
        sample = max(samples, key=lambda s: min((s.leaves[n].dim() for n in s.tensors), default=0))
        name = f"{str(dtype)[6:]} {sample}"
        yield f"dtype {name}", partial(sample.run, [])
        if dtype in (torch.float32, torch.float16):
            yield f"autocast {name}", partial(sample.run, [], autocast=True)
            yield f"backward {name}", partial(sample.run, [], backward=True)
        if dtype is torch.float32:
            yield f"deterministic {name}", partial(deterministically, sample)
    seen = set()
    for sample in samples_of(op, torch.float32, 12):
        for position, index in enumerate(sample.tensors[:4] if len(sample.tensors) > 1 else ()):
            ranks = [min(sample.leaves[n].dim(), 1) for n in sample.tensors]
            if (kind := (position, *ranks[:4])) not in seen:
                seen.add(kind)
                yield f"mix {position} {sample}", partial(sample.run, [index])


def all_trials(shard: int, shards: int, only: str) -> Iterator[Trial]:
    for idiom in runpy.run_path(str(IDIOMS))["IDIOMS"][shard::shards]:
        if only in (name := f"idiom {idiom.__name__}"):
            yield name, lambda idiom=idiom: idiom() or "runs"
    for op in op_db[shard::shards]:
        if "jiterator" not in op.name and only in op.full_name:
            yield from ((f"{op.full_name} {name}", trial) for name, trial in trials_of(op))


def outcome_of(trial: Callable[[], str]) -> str:
    try:
        outcome = trial()
        torch.cuda.synchronize()
    except Exception as error:
        return f"raises {type(error).__name__}: {str(error).partition(chr(10))[0][:160]}"
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--shard", type=int, nargs=2, default=(0, 1))
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with options.outcomes.open("a+", buffering=1) as log:
        log.seek(0)
        done = {json.loads(line)[0] for line in log}
        for name, trial in all_trials(*options.shard, options.only):
            if name not in done:
                print(json.dumps([name, "ends the process"]), file=log)  # unless a later line says
                print(json.dumps([name, outcome_of(trial)]), file=log)
                if "raises" in outcome_of(lambda: str(torch.ones(1, device="cuda"))):
                    os._exit(CONTEXT_LOST)
    print("finished")


if __name__ == "__main__":
    main()
