"""IR as tables of plain data: the module's, then one for each function's body.

A table lists its nodes breadth first, each as its fields and its class's number, with children as
indexes into the table. Being flat, it needs no recursion however deep the tree is. `marshal` writes
it several times as fast as `json`, keeps names interned, and runs no code when it reads.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from tensorlint import ir


class _Layout(NamedTuple):
    number: int
    kind: type[ir.Node]
    read: Callable[[ir.Node], tuple[Any, ...]]
    child_fields: tuple[int, ...]


def _layout(number: int, kind: type[ir.Node]) -> _Layout:
    declared = fields(kind)
    children = ir.CHILD_FIELDS[kind]
    return _Layout(
        number,
        kind,
        attrgetter(*(field.name for field in declared)),
        tuple(index for index, field in enumerate(declared) if field.name in children),
    )


_BY_NUMBER = [_layout(number, kind) for number, kind in enumerate(ir.NODE_TYPES)]
_BY_KIND = {layout.kind: layout for layout in _BY_NUMBER}


def encode(module: ir.Block) -> bytes:
    blocks = [module]
    return marshal.dumps([marshal.dumps(_rows(block, blocks)) for block in blocks])  # it grows


def _rows(block: ir.Block, blocks: list[ir.Block]) -> list[Any]:
    nodes: list[ir.Node | None] = list(block)
    rows: list[Any] = []
    for node in nodes:  # `nodes` grows
        if node is None:
            rows.append(None)
            continue
        number, kind, read, child_fields = _BY_KIND[type(node)]
        row: list[Any] = [*read(node), number]
        for field in child_fields:
            child = row[field]
            if type(child) is tuple:
                row[field] = (len(nodes), len(nodes) + len(child))
                nodes += child
            elif child is not None:
                row[field] = len(nodes)
                nodes.append(child)
        if kind is ir.FunctionDef:
            assert isinstance(node, ir.FunctionDef)
            row[-2] = len(blocks)
            blocks.append(node.body)
        rows.append(row)
    rows.append(len(block))
    return rows


def decode(data: bytes) -> ir.Block:
    """The inverse of `encode`. Bodies are decoded when first used, so check `data` beforehand."""
    return _block(marshal.loads(data), 0)


def _block(tables: list[bytes], number: int) -> ir.Block:
    nodes = marshal.loads(tables[number])
    length = nodes.pop()
    for index in range(len(nodes) - 1, -1, -1):
        row = nodes[index]
        if row is None:
            continue
        _, kind, _, child_fields = _BY_NUMBER[row.pop()]
        for field in child_fields:
            child = row[field]
            if type(child) is tuple:
                row[field] = tuple(nodes[child[0] : child[1]])
            elif child is not None:
                row[field] = nodes[child]
        if kind is ir.FunctionDef:
            row[-1] = partial(_block, tables, row[-1])
        nodes[index] = kind(*row)
    return tuple(nodes[:length])
