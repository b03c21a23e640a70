"""Every one-line mistake of a few kinds that a file allows, found by syntax alone."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

# The families of mistakes, and the rules that can speak of each.
FAMILIES = {
    "dtype": ("TNS3", "TNS204", "TNS601"),
    "device": ("TNS202", "TNS205"),
    "numpy": ("TNS201", "TNS202", "TNS203", "TNS205", "TNS207", "TNS404", "TNS406"),
    "layout": ("TNS101", "TNS102", "TNS103", "TNS405"),
    "axes": ("TNS5", "TNS101", "TNS105"),
    "size": ("TNS5",),
    "training": ("TNS701", "TNS704", "TNS705", "TNS709"),
}
_LOST_CALLS = {
    "dtype": "float double half long int bool byte astype type type_as",
    "device": "cuda",
    "numpy": "cpu detach item",
    "layout": "contiguous copy clone",
    "axes": "permute transpose t unsqueeze squeeze flatten view reshape",
}
_FAMILY_OF_CALL = {name: family for family, names in _LOST_CALLS.items() for name in names.split()}
_FAMILY_OF_KEYWORD = {"dtype": "dtype", "device": "device", "keepdim": "axes", "keepdims": "axes"}
_OTHER_CAST = {"float": "double", "long": "float"}
_OTHER_DTYPE = {"float32": "float64", "float": "double", "long": "float", "int64": "float32"}
_ALONG_AN_AXIS = ("cat", "concatenate", "stack", "sum", "mean", "max", "argmax", "unsqueeze")
_LAYER = re.compile(r"Linear|Conv(Transpose)?\dd|BatchNorm\dd|LayerNorm|GRU|LSTM")
_DEVICE = re.compile(r"dev|cuda|gpu", re.IGNORECASE)
_MODULES = ("torch", "np", "F", "copy", "shutil")


class Edit(NamedTuple):
    family: str
    kind: str
    start: int  # in characters
    end: int
    new: str


def edits_of(text: str) -> Iterator[Edit]:
    source = _Source(text)
    for node in ast.walk(ast.parse(text)):
        for edit in source.edits_at(node):
            if "\n" not in text[edit.start : edit.end]:
                yield edit


class _Source:
    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = text.split("\n")

    def edits_at(self, node: ast.AST) -> Iterator[Edit]:
        match node:
            case ast.Expr(ast.Call(ast.Attribute(attr="zero_grad" | "eval" | "train" as name))):
                yield self._replace("training", f"lost-{name}", node, "pass")
            case ast.Attribute(ast.Name("torch" | "np"), name) if name in _OTHER_DTYPE:
                yield self._rename("dtype", "wrong-dtype", node, _OTHER_DTYPE[name])
            case ast.Constant("float32"):
                yield self._replace("dtype", "wrong-dtype", node, "'float64'")
            case ast.Subscript(slice=ast.Tuple([*_, before, ast.Constant(None) as last])):
                yield Edit("axes", "lost-new-axis", self._end(before), self._end(last), "")
            case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
                yield from self._of_arguments(node, name)
                if isinstance(node.func, ast.Attribute) and not _is_function(node):
                    yield from self._of_method(node, node.func)

    def _of_method(self, call: ast.Call, method: ast.Attribute) -> Iterator[Edit]:
        name, family = method.attr, _FAMILY_OF_CALL.get(method.attr)
        if name == "to":
            family = (
                "device" if _DEVICE.search(ast.unparse(call).rpartition(".to(")[2]) else "dtype"
            )
        if family:
            dot = self._end(method) - len(name) - 1
            yield Edit(family, f"lost-{name}", dot, self._end(call), "")
        if name in _OTHER_CAST:
            yield self._rename("dtype", "wrong-dtype", method, _OTHER_CAST[name])
        if name == "reshape":
            yield self._rename("layout", "reshape-to-view", method, "view")
        axes = getattr(call.args[0], "elts", call.args) if call.args else []
        if name in ("permute", "transpose") and len(axes) > 2:
            swapped = f"{ast.unparse(axes[1])}, {ast.unparse(axes[0])}"
            yield Edit("axes", "wrong-order", self._start(axes[0]), self._end(axes[1]), swapped)
        if name in ("view", "reshape") and axes and _number(axes[-1]) != -1:
            yield from self._doubled("wrong-view-size", axes[-1])

    def _of_arguments(self, call: ast.Call, name: str) -> Iterator[Edit]:
        given = sorted([*call.args, *call.keywords], key=self._start)
        for before, keyword in pairwise(given):
            if isinstance(keyword, ast.keyword) and keyword.arg in _FAMILY_OF_KEYWORD:
                family, kind = _FAMILY_OF_KEYWORD[keyword.arg], f"lost-{keyword.arg}="
                yield Edit(family, kind, self._end(before), self._end(keyword), "")
        if _LAYER.fullmatch(name) and call.args:
            yield from self._doubled("wrong-layer-size", call.args[0])
        if name in _ALONG_AN_AXIS and isinstance(call.func, ast.Attribute):  # not Python's `max`
            named = [keyword.value for keyword in call.keywords if keyword.arg in ("dim", "axis")]
            for axis in named or call.args[_is_function(call) :][:1]:
                if (number := _number(axis)) is not None:
                    yield self._replace(
                        "axes", "wrong-axis", axis, str(number - 1 if number else 1)
                    )

    def _doubled(self, kind: str, size: ast.expr) -> Iterator[Edit]:
        if not isinstance(size, ast.Starred):
            yield Edit("size", kind, self._start(size), self._start(size), "2 * ")

    def _replace(self, family: str, kind: str, node: ast.AST, new: str) -> Edit:
        return Edit(family, kind, self._start(node), self._end(node), new)

    def _rename(self, family: str, kind: str, node: ast.Attribute, new: str) -> Edit:
        return Edit(family, kind, self._end(node) - len(node.attr), self._end(node), new)

    def _start(self, node: ast.AST) -> int:
        return self._offset(node.lineno, node.col_offset)

    def _end(self, node: ast.AST) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, byte: int) -> int:
        before = sum(len(earlier) + 1 for earlier in self._lines[: line - 1])
        return before + len(self._lines[line - 1].encode()[:byte].decode())


def _is_function(call: ast.Call) -> bool:
    return not isinstance(call.func, ast.Attribute) or ast.unparse(call.func.value) in _MODULES


def _number(node: ast.expr) -> int | None:
    text = ast.unparse(node)
    return int(text) if re.fullmatch(r"-?\d+", text) else None
