"""Finding the step that made a loss's input."""

from __future__ import annotations

from tensorlint.events import Applied
from tensorlint.facts.lineage import JOIN, Origin
from tensorlint.rules._queries.lineage import REARRANGING, producer

_GATHERING = frozenset({"cat", "stack", JOIN})
_KEEPING = REARRANGING | {"cast", "dropout", "index_select", "masked_select", "interpolate"}


def made_only_by(event: Applied, ops: frozenset[str]) -> Origin | None:
    """A step that computed the input's values, if on every path it is one of `ops`."""
    scores = event.args.get("input")
    pending = [scores.origin if scores is not None else None]
    seen: set[Origin] = set()
    found = None
    while pending:
        origin = pending.pop()
        if origin is None:
            return None
        if origin in seen:
            continue
        seen.add(origin)
        if origin.op in ops or ("softmax" in ops and _undoes_logarithm(origin)):
            found = found or origin
        elif origin.op in _KEEPING and origin.inputs:
            sources = origin.inputs if origin.op in _GATHERING else origin.inputs[:1]
            pending += [source.origin for source in sources]
        else:
            return None
    return found


def _undoes_logarithm(origin: Origin) -> bool:
    """`exp(log_softmax(x))` is a softmax."""
    maker = producer(origin.inputs[0], _KEEPING) if origin.op == "exp" and origin.inputs else None
    return maker is not None and maker.op == "log_softmax"
