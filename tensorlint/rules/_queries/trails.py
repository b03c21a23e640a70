"""Telling the user which steps made a value what it is."""

from __future__ import annotations

from collections.abc import Callable

from tensorlint import ir
from tensorlint.events import Applied, Failed
from tensorlint.facts import shapes
from tensorlint.facts.lineage import COLLATE, JOIN, PARAMETER, Origin, Site
from tensorlint.facts.tensor import Tensor
from tensorlint.rules._core.report import Step
from tensorlint.rules._queries.lineage import chain

_LONGEST_TRAIL = 5
_LONGEST_SPELLING = 40


def trail(tensor: Tensor, holds: Callable[[Tensor], object], made: str) -> list[Step]:
    """Where the fact arose, and where it passed into another library or file."""
    steps: list[Step] = []
    previous = None
    for link in chain(tensor, holds):
        origin = link.origin
        if origin is None or origin.op == JOIN:
            continue
        if previous is None or previous.origin is None:
            steps.append(Step(origin.site, f"{name_of(origin)} {made}"))
        elif (
            link.kind is not previous.kind or origin.site.source is not previous.origin.site.source
        ):
            steps.append(Step(origin.site, f"{name_of(origin)} keeps it"))
        previous = link
    return steps[:_LONGEST_TRAIL]


def dtype_trail(tensor: Tensor) -> list[Step]:
    if tensor.dtype is None:
        return []
    return trail(tensor, lambda other: other.dtype is tensor.dtype, f"gives {tensor.dtype}")


def device_trail(tensor: Tensor) -> list[Step]:
    def holds(other: Tensor) -> bool:
        return other.device is not None and other.on_accelerator == tensor.on_accelerator

    root = chain(tensor, holds)[0].origin
    if tensor.on_accelerator and (root is None or root.op in (PARAMETER, "layer", "leaf")):
        if tensor.device is not None and tensor.device.assumed:
            return []  # the evidence says where it comes from
    return trail(
        tensor, holds, f"puts it on {tensor.device if tensor.on_accelerator else 'the CPU'}"
    )


def grad_trail(tensor: Tensor) -> list[Step]:
    return trail(tensor, lambda other: other.grad, "requires grad")


def shape_trail(tensor: Tensor) -> list[Step]:
    return trail(
        tensor, lambda other: other.shape == tensor.shape, f"gives {shapes.show(tensor.shape)}"
    )


def name_of(origin: Origin) -> str:
    if origin.op == PARAMETER:
        return f"the argument `{origin.name}`"
    if origin.op == COLLATE:
        return "the DataLoader's collation"
    return "the model" if origin.op == "<model>" and not origin.inputs else spelling(origin.site)


def spelling(site: Site) -> str:
    """The step as the user wrote it, in short."""
    node = site.node
    if isinstance(node, ir.BinOp | ir.UnaryOp):
        return f"`{node.op}`"
    if isinstance(node, ir.AugAssign):
        return f"`{node.op}=`"
    if isinstance(node, ir.Compare):
        return f"`{node.ops[0]}`"
    named = node.func if isinstance(node, ir.Call) else node
    text = site.source.text_of(named)
    if text.replace(".", "").replace("_", "a").isalnum() and len(text) <= _LONGEST_SPELLING:
        return f"`{text}`"
    if isinstance(named, ir.Attribute):
        return f"`.{named.attr}`"
    is_short = len(text) <= _LONGEST_SPELLING and "\n" not in text
    return (
        f"`{text}`" if is_short else "indexing" if isinstance(node, ir.Subscript) else "this step"
    )


def subject(event: Applied | Failed) -> str:
    """What was called, with the layer's class where the spelling does not show it."""
    text = spelling(event.site)
    if event.layer is None or event.key == "model" or event.layer.class_name in text:
        return text
    return f"{text} ({event.layer.class_name})"
