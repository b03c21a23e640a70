"""Running a row, and the part that all rows share: gradient state, assumptions and lineage."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlint.facts.dtypes import BOOL
from tensorlint.facts.evidence import PROVED, Assumptions, Evidence
from tensorlint.facts.failure import Failure
from tensorlint.facts.lineage import Cut, Origin, Site
from tensorlint.facts.options import option_evidence
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    NOTHING,
    Const,
    Handle,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
)
from tensorlint.ops.call import Call
from tensorlint.ops.model import Op

CAST = "cast"  # the key of every op that changes dtype or device: `to`, `long`, `cpu`, `astype`

_MAY_ALIAS = (CAST, "contiguous", "reshape", "flatten", "tensor", "rearrange")

# Parameters that steer an op, and whose values never flow into its result.
_SETTINGS = frozenset(
    {
        *("dim", "dims", "dim0", "dim1", "axis", "axes", "keepdim", "keepdims", "size", "shape"),
        *("dtype", "device", "memory_format", "non_blocking", "requires_grad", "inplace"),
        *("eps", "p", "training", "mode", "reduction", "k", "chunks", "start_dim", "end_dim"),
        *("kernel_size", "stride", "padding", "dilation", "groups", "scale_factor"),
    }
)


def apply(op: Op, call: Call, site: Site, *, tentative: bool = False) -> Value | Failure:
    """The result with its origin. `tentative`: the operands may not be torch's at all."""
    try:
        result = _build(op, call) if op.result is None else op.result(call)
    except Failure as failure:
        return failure.with_traceback(None)
    inputs = _inputs(op, call.args)
    cut = op.cut if op.cut_if is None or op.cut_if(call) else None
    origin = Origin(op.key, call.name, site, inputs, call.args, cut)
    return _finish(result, op, call, origin, tentative)


def _build(op: Op, call: Call) -> Tensor:
    device = op.device(call) if op.device else None
    dtype = op.dtype(call) if op.dtype else None
    tensor = Tensor(op.kind, dtype, device, shape=op.shape(call) if op.shape else None)
    if op.strides:
        tensor.strides = op.strides(call, tensor.shape)
    if op.bounds:
        tensor.bounds = op.bounds(call)
    return tensor


def _inputs(op: Op, args: Mapping[str, Value]) -> tuple[Value, ...]:
    inputs: list[Value] = []
    for name in args if op.reads is None else op.reads:
        if op.reads is not None or name not in _SETTINGS:
            _gather(args.get(name) or _field(args, name), inputs)
    return tuple(inputs)


def _field(args: Mapping[str, Value], name: str) -> Value | None:
    """`reads` may name a field of a Handle, as in "self.scale"."""
    owner, _, field = name.partition(".")
    handle = args.get(owner)
    return handle.fields.get(field) if isinstance(handle, Handle) else None


def _gather(value: Value | None, inputs: list[Value]) -> None:
    if isinstance(value, (Tensor, Unknown)):
        inputs.append(value)
    elif isinstance(value, Seq):
        for item in (value.element or Unknown("an item"),) if value.items is None else value.items:
            _gather(item, inputs)
    elif isinstance(value, Scalar) and value.origin is not None:
        inputs.append(value)


def _finish(result: Value, op: Op, call: Call, origin: Origin, tentative: bool) -> Value:
    if isinstance(result, Tensor):
        if result in call.args.values():
            result = result.but() if op.mutates else result.but(base=result.owner)
        _finish_tensor(result, op, call, origin, tentative)
    elif isinstance(result, Seq):
        items, element = result.items, result.element
        if items is not None:
            items = tuple(_finish(item, op, call, origin, tentative) for item in items)
        elif element is not None:
            element = _finish(element, op, call, origin, tentative)
        return Seq(result.type, items, element, result.length, result.fields)
    elif isinstance(result, (Scalar, Unknown)) and result.origin is None:
        result.origin = origin
    return result


def _finish_tensor(result: Tensor, op: Op, call: Call, origin: Origin, tentative: bool) -> None:
    assumed = PROVED
    for argument in call.args.values():
        if isinstance(argument, Tensor):
            assumed |= argument.assumed
        elif (evidence := size_evidence(argument)) is not None:
            assumed |= evidence.of(Assumed.SHAPE)
    if (factor := option_evidence(call.args.get("scale_factor"))) is not None:
        assumed |= factor.of(Assumed.SHAPE)
    for value in origin.inputs:
        if isinstance(value, Tensor):
            assumed |= value.assumed
        elif (
            isinstance(value, Unknown)
            and value.presumed is not NOTHING
            and result.kind in (Kind.TORCH, Kind.MAYBE)
        ):
            assumed |= latent_tensor(value).assumed
    assumed = result.assumed | (assumed & ~op.settles)
    if op.key == CAST and result.dtype is not None and result.kind is Kind.TORCH:
        given = (value for value in call.args.values() if isinstance(value, Tensor))
        if all(value.dtype is not result.dtype for value in given) and "other" not in call.args:
            assumed &= ~Assumed.DTYPE  # the cast named its dtype
    if result.kind in (Kind.TORCH, Kind.MAYBE):
        result.kind = Kind.MAYBE if tentative else Kind.TORCH
        assumed &= -1 if tentative else ~Assumed.KIND
        origin = _set_gradient(result, op, call, origin)
        if result.grad and assumed & Assumed.GRAD and len(origin.inputs) > 1:
            assumed = assumed & ~Assumed.GRAD | _grad_evidence(origin.inputs, assumed)
    else:
        result.grad, result.leaf = False, None
    result.assumed = assumed.at(origin.site)
    if result.device is not None and result.device.assumed:
        result.device = result.device.at(origin.site)
    result.origin = origin
    if result.alternatives:
        result.alternatives = ()  # an operand's, where the row copied one


def size_evidence(*values: Value) -> Evidence | None:
    """What the sizes among these arguments rest on, unless all are proved."""
    for value in values:
        evidence = None
        if isinstance(value, Const):
            evidence = value.likely or (value.assumed if type(value.value) is int else None)
        elif isinstance(value, ShapeValue):
            evidence = value.of.shape_evidence if value.of else None
        elif isinstance(value, Seq) and value.items:
            evidence = size_evidence(*value.items)
        elif isinstance(value, SliceValue):
            evidence = size_evidence(value.lower, value.upper, value.step)
        if evidence is not None:
            return evidence
    return None


def _set_gradient(result: Tensor, op: Op, call: Call, origin: Origin) -> Origin:
    if op.mutates and (call.modes.grad is False or result.grad) and op.cut is None:
        return origin
    given = call.args.get("input") if op.key == CAST else None
    if isinstance(given, Tensor) and given.is_parameter and result.base is given.owner:
        # `nn.Parameter(...).float()` changes nothing, so it is that same parameter.
        result.is_parameter, result.leaf, result.grad = True, given.leaf, given.grad
        return origin
    result.leaf = None
    result.is_parameter = result.is_parameter and op.mutates is not None
    asked = call.flag("requires_grad") if "requires_grad" in call.args else False
    if asked is not False:
        result.grad, result.leaf = asked, True
        return origin
    flowing = _needs_grad(origin.inputs)
    cut = origin.cut
    if cut is None and result.dtype is not None and not result.dtype.carries_grad:
        integer_cut = Cut.INTEGER_CAST if op.key == CAST else Cut.INDICES
        cut = Cut.COMPARISON if result.dtype is BOOL else integer_cut
    if cut is not None or flowing is False:
        result.grad = False
    elif call.modes.grad is False:
        # A view taken without grad mode still says that it requires grad, and a move or cast
        # that changes nothing returns the tensor itself.
        result.grad = None if result.base is not None or op.key in _MAY_ALIAS else False
        if all(isinstance(value, Tensor) and value.grad is False for value in origin.inputs):
            result.grad = False
        cut = Cut.NO_GRAD
    else:
        result.grad = flowing if call.modes.grad else None
    if cut is origin.cut:
        return origin
    return Origin(origin.op, origin.name, origin.site, origin.inputs, origin.arguments, cut)


def _grad_evidence(inputs: tuple[Value, ...], assumed: Assumptions) -> Assumptions:
    """One input that surely needs grad is enough."""
    tensors = (value for value in inputs if isinstance(value, Tensor) and value.grad)
    is_proved = any(not tensor.assumed & Assumed.GRAD for tensor in tensors)
    return PROVED if is_proved else assumed & Assumed.GRAD


def _needs_grad(inputs: tuple[Value, ...]) -> bool | None:
    needed: bool | None = False
    for value in inputs:
        if isinstance(value, Tensor):
            if value.grad:
                return True
            if value.grad is None:
                needed = None
        elif isinstance(value, Unknown):
            if value.presumed.grad:
                return True
            needed = None
    return needed
