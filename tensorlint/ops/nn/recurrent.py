"""RNN, GRU and LSTM, and their cells."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from tensorlint.facts import sizes
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Seq, Value, tuple_of
from tensorlint.ops.call import Call, as_tensor
from tensorlint.ops.facets import devices, dtypes, layouts, views
from tensorlint.ops.model import Layer
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._rows import FACTORY, forward, layer, operand
from tensorlint.ops.nn.sequences import packed_parts, repacked

_GATES = {"rnn": 1, "gru": 3, "lstm": 4}
_MOST_LAYERS = 4  # whose parameters are listed: the first stands for the rest in `forward`
_WEIGHTS = ("weight_ih", "weight_hh")
_STACK_READS = ("input", "hx", *(f"{w}_l{at}" for at in range(_MOST_LAYERS) for w in _WEIGHTS))
_STACK = "bias=True, batch_first=False, dropout=0.0, bidirectional=False"
_ROLES = ("a hidden state", "a cell state")


def _directions(call: Call) -> Size:
    is_double = call.flag("bidirectional")
    return sizes.fresh() if is_double is None else 1 + is_double


def _widths(kind: str, call: Call) -> tuple[Size, ...]:
    """The last size of the hidden state, and for an LSTM of the cell state."""
    hidden = call.size("hidden_size")
    if kind != "lstm":
        return (hidden,)
    projected = call.integer("proj_size") if "proj_size" in call.args else 0
    return (sizes.fresh() if projected is None else projected or hidden, hidden)


def _given_states(kind: str, call: Call) -> list[Tensor | None]:
    hx = call.args["hx"]
    if kind != "lstm":
        return [rows.optional(call, "hx")]
    if isinstance(hx, Seq) and hx.items is not None and len(hx.items) == 2:
        states = map(as_tensor, hx.items)
        return [None if state and state.kind is Kind.NUMPY else state for state in states]
    return [None, None]


def _step(call: Call, x: Tensor, weight: Tensor, states: list[Tensor | None]) -> Tensor:
    """Check the operands, and give the result without its shape."""
    result = rows.weighted(call, x, weight)
    devices.common("lstm_cell", (*states, x, weight))
    dtypes.require_same((weight, states[0]), call.modes, autocast=True)
    rows.require_size(x, -1, call.size("input_size"), "input features", weight)
    if call.modes.autocast is not False:
        result.dtype = None  # depends on the backend
    return result


def _final_states(
    result: Tensor, given: list[Tensor | None], leading: tuple[Size, ...], widths: tuple[Size, ...]
) -> Value:
    for state, width, role in zip(given, widths, _ROLES, strict=False):
        if state is not None:
            rows.require_shape(state, (*leading, width), role)
    is_dense = all(state is None or state.strides is CONTIGUOUS for state in given)
    strides = CONTIGUOUS if is_dense else None
    finals = [result.but(shape=(*leading, width), strides=strides) for width in widths]
    return tuple_of(*finals) if len(finals) > 1 else finals[0]


def _sequence(x: Tensor, given: list[Tensor | None]) -> Tensor:
    """A state's rank settles whether an input of unknown rank has a batch axis."""
    if x.rank is None and given[0] is not None and given[0].rank == 2:
        return views.with_rank(x, 2)
    return rows.batched(x, 3)


def _stack(kind: str, call: Call) -> Value:
    given, widths = _given_states(kind, call), _widths(kind, call)
    weight, directions = operand(call, "weight_ih_l0"), _directions(call)
    depth, width = call.size("num_layers") * directions, widths[0] * directions
    packed = packed_parts(call.args["input"])
    if packed is not None:
        result = _step(call, packed.data, weight, given)
        result.shape = (rows.size_at(packed.data, 0), width)
        states = _final_states(result, given, (depth, packed.batch), widths)
        return tuple_of(repacked(packed, result), states)
    x, batch_first = _sequence(operand(call), given), call.flag("batch_first")
    result = _step(call, x, weight, given)
    leading = rows.split_last(x, 1)[0]
    result.shape = (*leading, width)
    batch: tuple[Size, ...] = ()
    if x.rank == 3:
        batch = (sizes.fresh() if batch_first is None else rows.size_at(x, int(not batch_first)),)
    states = _final_states(result, given, (depth, *batch), widths)
    if batch and batch_first is not False:
        # The steps are stacked time first, and the result is a transposed view of that.
        strides = (width, batch[0] * width, 1)
        result.strides = layouts.simplified(result.shape, strides) if batch_first else None
    return tuple_of(result, states)


def _cell(kind: str, call: Call) -> Value:
    given = _given_states(kind, call)
    x = operand(call)
    is_single = x.rank is None and given[0] is not None and given[0].rank == 1
    x = views.with_rank(x, 1) if is_single else rows.batched(x, 2)
    result = _step(call, x, operand(call, "weight_ih"), given)
    batch = (rows.size_at(x, 0),) if x.rank == 2 else ()
    is_plain = call.is_none("hx") or (given[-1] is not None and given[-1].dtype is result.dtype)
    if kind == "lstm" and not is_plain:
        result.dtype = None  # the cell state takes part in promotion
    return _final_states(result, given, batch, _widths(kind, call))


def _weights(kind: str, call: Call, inputs: Size, suffix: str) -> dict[str, Value]:
    gates = _GATES[kind] * call.size("hidden_size")
    weight = rows.parameter(call, (gates, inputs))
    state: dict[str, Value] = {
        f"weight_ih{suffix}": weight,
        f"weight_hh{suffix}": weight.but(shape=(gates, _widths(kind, call)[0])),
    }
    if call.flag("bias") is not False or not suffix:
        for name in ("bias_ih", "bias_hh"):
            state[name + suffix] = rows.bias(call, weight, (gates,))
    return state


def _cell_state(kind: str, call: Call) -> Mapping[str, Value]:
    return _weights(kind, call, call.size("input_size"), "")


def _stack_state(kind: str, call: Call) -> Mapping[str, Value]:
    state: dict[str, Value] = {}
    inputs = call.size("input_size")
    for depth in range(min(call.integer("num_layers") or 1, _MOST_LAYERS)):
        for direction in ("", "_reverse") if call.flag("bidirectional") else ("",):
            state.update(_weights(kind, call, inputs, f"_l{depth}{direction}"))
        inputs = _widths(kind, call)[0] * _directions(call)
    return state


def _stacked(kind: str, options: str, hx: str, *samples: tuple[str, str]) -> Layer:
    return Layer(
        layer("rnn", kind.upper()),
        f"input_size, hidden_size, num_layers=1, {options}, {FACTORY}",
        forward(kind, partial(_stack, kind), _STACK_READS, "input, hx=None", rows.AFRESH),
        partial(_stack_state, kind),
        (
            ("3, 4", "real(h, n, 3)"),
            ("3, 4, batch_first=True", "real(h, 3)"),
            ("3, 4, 2, batch_first=True", f"real(n, h, 3), {hx.format('real(2, n, 4)')}"),
            ("3, 4, bidirectional=True", f"real(h, n, 3), {hx.format('real(2, n, 4)')}"),
            ("3, 4, 2", "torch.nn.utils.rnn.pack_sequence([real(h, 3)])"),
            *samples,
        ),
    )


def _single(kind: str, options: str, hx: str) -> Layer:
    return Layer(
        layer("rnn", f"{kind.upper()}Cell"),
        f"input_size, hidden_size, bias=True, {options}{FACTORY}",
        forward(f"{kind}_cell", partial(_cell, kind), ("input", "hx", *_WEIGHTS), "input, hx=None"),
        partial(_cell_state, kind),
        (("3, 4", f"real(n, 3), {hx.format('real(n, 4)')}"), ("3, 4, False", "real(3)")),
    )


LAYERS = (
    _stacked("rnn", f"nonlinearity='tanh', {_STACK}", "{0}"),
    _stacked("gru", _STACK, "{0}"),
    _stacked(
        "lstm", f"{_STACK}, proj_size=0", "({0}, {0})", ("3, 4, proj_size=2", "real(h, n, 3)")
    ),
    _single("rnn", "nonlinearity='tanh', ", "{0}"),
    _single("gru", "", "{0}"),
    _single("lstm", "", "({0}, {0})"),
)
