"""The labelled programs: each bug is found, and correct code gets no finding."""

import pytest

from tests.analysis.support import (
    TENSOR_CODES,
    findings_of,
    labels_of,
    unlabelled,
)
from tests.programs import FIXTURES, programs

# One mistake can fairly go by several names.
KIN = (
    {"float64-into-model", "dtype-mismatch"},
    {"int-cast-breaks-grad", "gradient-cut", "dtype-mismatch"},
    {"discarded-result", "device-mismatch", "dtype-mismatch"},
    {"batch-dim-dropped", "shape-mismatch"},
    {"uint8-wraparound", "precision-loss"},
)
KNOWN_MISSES = dict(
    line.split("\t") for line in (FIXTURES / "known-misses.tsv").read_text().splitlines()[1:]
)


def of_kind(*kinds):
    return [
        pytest.param(
            program,
            id=program.name,
            marks=[pytest.mark.xfail(reason=KNOWN_MISSES[program.name], strict=True)]
            if program.name in KNOWN_MISSES
            else [],
        )
        for program in programs()
        if program.kind in kinds
    ]


def is_caught(findings, rule, lines):
    names = {rule}.union(*(group for group in KIN if rule in group))
    return any(f.span.line in lines and f.name in names for f in findings)


@pytest.mark.parametrize("program", of_kind("bad"))
def test_the_bug_is_found(program):
    text = program.text
    findings = findings_of(unlabelled(text))
    assert any(is_caught(findings, *label) for label in labels_of(text).values()), findings


@pytest.mark.parametrize("program", of_kind("good", "clean"))
def test_correct_code_is_left_alone(program):
    assert findings_of(program.text, codes=TENSOR_CODES - {"TNS203"}) == []


@pytest.mark.parametrize("program", of_kind("lines"))
def test_exactly_the_labelled_lines_are_found(program):
    text = program.text
    labels, findings = (
        labels_of(text),
        findings_of(unlabelled(text), codes=TENSOR_CODES | {"TNS801"}),
    )
    assert [line for line, label in labels.items() if not is_caught(findings, *label)] == []
    assert [f for f in findings if f.span.line not in labels] == []


def test_the_demo_shows_each_core_pattern():
    text = (FIXTURES / "demo" / "train.py").read_text()
    expected = {(line, rule) for line, (rule, _) in labels_of(text).items()}
    assert {(f.span.line, f.name) for f in findings_of(text)} == expected
    assert len(expected) == 5
