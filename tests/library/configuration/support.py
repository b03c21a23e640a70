"""Small projects on disk, and what the analyser makes of their options."""

import textwrap

from tensorlint.engine.document import Document
from tensorlint.engine.gaps import gaps_in
from tensorlint.facts.options import usual
from tensorlint.facts.values import Dict, Seq, current
from tensorlint.project.store import IRStore
from tests.analysis.support import DEFAULT_CODES, IMPORTS, assigned_values, findings_of, review_of

HEAD = "import argparse, json, os, hydra, yaml; from pathlib import Path; " + IMPORTS
UNKNOWN = "<unknown>"


def lay_out(folder, script, files=()):
    """The path and the text of the script."""
    text = HEAD + textwrap.dedent(script)
    for name, content in {"pyproject.toml": "", "train.py": text, **dict(files)}.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
    return folder / "train.py", text


def findings(folder, script, files=()):
    path, text = lay_out(folder, script, files)
    return findings_of(text, path, DEFAULT_CODES)


def gaps(folder, script, files=()):
    path, text = lay_out(folder, script, files)
    found = gaps_in(Document(str(path), text), IRStore(None))
    return [gap.message for gap in found if gap.code == "configuration"]


def trail(finding):
    return [(step.filename.rpartition("/")[2], step.line) for step in finding.trail]


def result(folder, script, files=()):
    """What the script's `result` usually is, as plain data."""
    path, text = lay_out(folder, script, files)
    review = review_of(text, path)
    values = assigned_values(review).items()
    return plain(next(value for node, value in values if review.source.text_of(node) == "result"))


def plain(value):
    value = current(value)
    if isinstance(value, Dict):
        return {key: plain(entry) for key, entry in value.entries.items()}
    if isinstance(value, Seq) and value.items is not None:
        return [plain(item) for item in value.items]
    return UNKNOWN if usual(value) is None else usual(value).value
