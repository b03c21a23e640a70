"""Writing another name of torch with the imports that the file already has."""

from __future__ import annotations

from tensorlint import ir
from tensorlint.events import Referenced
from tensorlint.rules._core.report import Splice
from tensorlint.rules._core.review import Review

_INNER_MODULES = ("autocast_mode", "grad_scaler", "clip_grad", "weight_norm", "serialization")


def public_name(name: str) -> str:
    """`torch.cuda.amp.grad_scaler.GradScaler` is `torch.cuda.amp.GradScaler`."""
    module, _, last = name.rpartition(".")
    package, _, inner = module.rpartition(".")
    return f"{package}.{last}" if inner in _INNER_MODULES else name


def respelled(event: Referenced, name: str, review: Review) -> Splice | None:
    node = root = event.site.node
    while isinstance(root, ir.Attribute):
        root = root.value
    if not isinstance(root, ir.Name):
        return None
    if name.startswith(f"{event.imported}."):
        return Splice(node.start, node.end, root.id + name.removeprefix(event.imported))
    if name.startswith("torch.") and review.memo(_imports_torch):
        return Splice(node.start, node.end, name)
    return None


def _imports_torch(review: Review) -> bool:
    return any(
        alias.name.partition(".")[0] == "torch" and alias.asname in (None, "torch")
        for statement in review.source.body
        if isinstance(statement, ir.Import)
        for alias in statement.names
    )
