"""The layers of a model that behave differently in training mode."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlint.events import Applied, Called
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.training import is_within

DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")


def ops_of(call: Called, review: Review) -> list[Applied]:
    """What ran inside the call of a module, in order."""
    found, loops = [], call.context.loops
    for event in review.before(call):
        if event.context.loops[: len(loops)] != loops or not is_within(event, call):
            break
        if isinstance(event, Applied):
            found.append(event)
    return found[::-1]


def active_layer(ops: Iterable[Applied]) -> Applied | None:
    """The first layer that depends on the mode, and is not known to be in evaluation mode."""
    return next((op for op in ops if _depends_on_mode(op)), None)


def _depends_on_mode(op: Applied) -> bool:
    def setting(name: str) -> object:
        return getattr(op.args.get(name), "value", None)

    if op.layer is None or "training" not in op.args or setting("training") is False:
        return False
    if op.key == "batch_norm":
        return setting("track_running_stats") is not False
    if op.key in DROPOUTS:
        return setting("p") != 0
    return bool(setting("dropout")) and (op.key == "transformer" or setting("num_layers") != 1)
