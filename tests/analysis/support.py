"""Running the analyser in process, and reading the labels of the fixtures."""

import ast
import re
import sys
import textwrap
from pathlib import Path

from tensorlint import ir
from tensorlint.engine.analysis import analyse
from tensorlint.engine.check import Options, check_file
from tensorlint.engine.document import Document
from tensorlint.engine.gathering import distinct
from tensorlint.engine.notes import describe
from tensorlint.engine.workspace import Workspace
from tensorlint.events import Assigned
from tensorlint.facts.join import join
from tensorlint.interpreter.entries import interpret
from tensorlint.project.resolver import Project, forget
from tensorlint.project.store import IRStore
from tensorlint.rules._core.review import Review
from tensorlint.rules.catalogue import all_rules

ROOT = Path(__file__).parents[2]
IMPORTS = "import numpy as np, torch; import torch.nn.functional as F; from torch import nn\n"
DEFAULT_CODES = frozenset(rule.code for rule in all_rules() if not rule.opt_in)
TENSOR_CODES = frozenset(
    code for code in DEFAULT_CODES if code < "TNS7" or "TNS707" < code < "TNS8"
)

sys.setrecursionlimit(10_000)  # as `check_file` does


def findings_of(text, path="-", codes=TENSOR_CODES):
    forget()
    workspace, document = Workspace(None), Document(str(path), text)
    if path == "-":  # it has no callers, and its comments are not read
        found = analyse(workspace.store.source(path, text), workspace.project(), codes, None)
        return [ways[0].finding for ways in distinct(f for f in found if not f.needs_half)]
    return check_file(document, Options(codes, None), workspace.editing(document)).findings


def review_of(text, path="-", store=None):
    store = store or IRStore(None)
    source = store.source(str(path), text)
    return Review(source, interpret(source, Project(store), all_assignments=True), None)


def assigned_values(review):
    """For each target in the file, what holds on every path and call that was followed."""
    values = {}
    for event in review.of(Assigned):
        node = event.site.node
        if event.site.source is review.source and not isinstance(node, ir.Subscript):
            values[node] = join(values.get(node, event.value), event.value)
    return values


def facts(code):
    """What a check knows of each assigned name; of the last, where a name repeats."""
    review = review_of(IMPORTS + textwrap.dedent(code))
    values = sorted(assigned_values(review).items(), key=lambda pair: pair[0].start)
    return {review.source.text_of(node): describe(value) for node, value in values}


def assert_expected(code, codes=TENSOR_CODES):
    """Exactly the lines marked `# expect: CODE [error|warning]` get findings."""
    text = IMPORTS + textwrap.dedent(code)
    marks = [
        (number, *match)
        for number, line in enumerate(text.splitlines(), 1)
        for match in re.findall(r"# expect: (TNS\d+) ?(error|warning)?", line)
    ]
    found = findings_of(text, codes=codes)
    assert {(f.span.line, f.code) for f in found} == {mark[:2] for mark in marks}, found
    for line, code, severity in marks:
        assert not severity or severity in [
            f.severity for f in found if (f.span.line, f.code) == (line, code)
        ]


def labels_of(text):
    """For each `# bug: RULE` line, the rule and the lines of its statement."""
    statements = [
        range(node.lineno, node.end_lineno + 1)
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.stmt) and not hasattr(node, "body")
    ]
    return {
        number: (match[1], next((span for span in statements if number in span), [number]))
        for number, line in enumerate(text.splitlines(), 1)
        if (match := re.search(r"# bug: ([a-z0-9-]+)\s*$", line))
    }


def unlabelled(text):
    return re.sub(r"[ \t]*# bug: [a-z0-9-]+", "", text)
