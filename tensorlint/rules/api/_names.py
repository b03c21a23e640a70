"""The names that each release of torch has, read from `torch_names.txt` on first use."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

from tensorlint.rules._core.review import Review

Version = tuple[int, int]

TENSOR = "torch.Tensor"


class Table(NamedTuple):
    oldest: Version
    imported: Version  # later releases were only read, which misses names made at import time
    namespaces: dict[str, dict[str, str]]  # each name, with the release since which it is gone


def parse_version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


@cache
def table() -> Table:
    with open(os.path.join(os.path.dirname(__file__), "torch_names.txt"), encoding="utf-8") as file:
        header, *sections = file.read().split("\n\n")
    releases = dict(line.split()[:2] for line in header.splitlines())
    namespaces = {}
    for section in sections:
        namespace, _, listed = section.partition(":")
        namespaces[namespace] = dict(entry.partition("<")[::2] for entry in listed.split())
    return Table(parse_version(releases["read:"]), parse_version(releases["imported:"]), namespaces)


def applies(since: str, review: Review) -> bool:
    """Whether the torch that the code is checked for is at least this release."""
    return review.torch_version is None or review.torch_version >= parse_version(since)


def is_covered(review: Review) -> bool:
    """Whether the table is sure to list every name of the torch that the code is checked for."""
    version = review.torch_version
    return version is not None and table().oldest <= version <= table().imported
