"""The share of tensor assignments in public model files that get a hint with every axis named.

python -m benchmarks.hints CLONES [--misses]

`hints.tsv` lists the statements that assign tensors or arrays, so that a value which the linter
does not even know for a tensor counts against it. The list is model-labelled, from the source.
"""

from __future__ import annotations

import argparse
import ast
import csv
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.clones import Clones
from tensorlint.engine.document import load
from tensorlint.engine.hints import reveal
from tensorlint.engine.workspace import Workspace

TABLE = Path(__file__).with_suffix(".tsv")


def targets(text: str, lines: set[int]) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Assign | ast.AugAssign) and node.lineno in lines:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for part in target.elts if isinstance(target, ast.Tuple) else [target]:
                    if (name := ast.unparse(part)) != "_":
                        yield part.lineno, name


def is_named(hint: str) -> bool:
    """The rank is known, and each axis is a number, a name or a formula of them."""
    shape = re.search(r"\[.*\]", hint)
    return shape is not None and "?" not in shape[0] and "..." not in shape[0]


def hints_at(path: Path, lines: set[int]) -> list[tuple[int, str, str]]:
    document = load(str(path), path.read_bytes())
    revealed = reveal(document, Workspace(None).project())
    texts = {(hint.span.line, hint.name): hint.text for hint in revealed.hints}
    return [(*target, texts.get(target, "")) for target in sorted(targets(document.text, lines))]


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("clones", type=Path, help="a folder of clones; missing ones are fetched")
    parser.add_argument("--misses", action="store_true", help="list the other assignments")
    options = parser.parse_args()
    clones = Clones(options.clones, "https://github.com")
    counts = []
    for row in csv.DictReader(TABLE.read_text(encoding="utf-8").splitlines(), delimiter="\t"):
        with clones.checkout(row["repository"], row["commit"]) as project:
            hints = hints_at(project / row["path"], set(map(int, row["lines"].split())))
        misses = [hint for hint in hints if not is_named(hint[2])]
        counts.append((len(hints) - len(misses), len(hints)))
        print(_share(*counts[-1]), row["repository"], row["path"])
        for line, name, text in misses if options.misses else ():
            print(f"    {line}: {name}: {text or 'no hint'}")
    print(_share(*map(sum, zip(*counts[1:], strict=True))), "all but the first")


def _share(named: int, total: int) -> str:
    return f"{named:3} of {total:3} {named / total:4.0%} "


if __name__ == "__main__":
    main()
