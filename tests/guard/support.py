"""Helpers of the guard's tests."""

import importlib.util
import re
from itertools import accumulate
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures" / "guard"
ON_CUDA = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]
CUDA = pytest.param("cuda", marks=ON_CUDA)


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def summarised(stderr):
    """The line and code of each finding in the last summary on standard error."""
    summary = re.split(r"^tensorlint: (?:no|\d+) findings?.*$", stderr, flags=re.M)[1:]
    found = re.findall(r"^\S+?:(\d+):\d+: (TNS\d+) ", "".join(summary[-1:]), flags=re.M)
    return sorted((int(line), code) for line, code in found)


def codes(stderr):
    return [code for _, code in summarised(stderr)]


def expected(lines, first=1):
    marks = (
        (number, re.search(r"# expect: (TNS\d+)", text)) for number, text in enumerate(lines, first)
    )
    return [(number, mark[1]) for number, mark in marks if mark]


def extra_bytes(work, device="cpu"):
    """The most memory that `work` holds at once on a device."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    changes = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda e: e.start_ns())))
