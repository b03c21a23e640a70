"""`torch.distributions`: what `sample`, `rsample`, `log_prob` and `entropy` give."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from tensorlint.facts import shapes
from tensorlint.facts.dtypes import INT64
from tensorlint.facts.lineage import Cut
from tensorlint.facts.shapes import Shape
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NONE, Handle, Unknown, Value, current, integer, tuple_of
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import devices
from tensorlint.ops.facets import shapes as shaping
from tensorlint.ops.model import Op
from tensorlint.ops.nn import _rows as rows
from tensorlint.ops.nn._windows import listed_sizes

# Fields of an instance: the facts of one draw and of one statistic, and the axes of an event.
_DRAW, _STATISTIC, _EVENT_RANK = "<draw>", "<statistic>", "<event rank>"
_LOCATION, _SPREAD = "<location>", "<spread>"  # the parameters: entropy ignores the first
_ODDS = "probs=None, logits=None"


class Family(NamedTuple):
    name: str
    module: str
    params: str
    sample: str
    event_rank: int = 0
    is_reparameterized: bool = True


_TWO = "real(n, h), real(h)"
FAMILIES = (
    Family("Normal", "normal", "loc, scale", _TWO),
    Family("LogNormal", "log_normal", "loc, scale", "real(n, h), 1.0"),
    Family("Laplace", "laplace", "loc, scale", "0.0, 1.0"),
    Family("Cauchy", "cauchy", "loc, scale", _TWO),
    Family("Gumbel", "gumbel", "loc, scale", _TWO),
    Family("Uniform", "uniform", "low, high", "real(n, h) - 1, 1.0"),
    Family("Beta", "beta", "concentration1, concentration0", _TWO),
    Family("Gamma", "gamma", "concentration, rate", _TWO),
    Family("Exponential", "exponential", "rate", "real(n, h)"),
    Family("Poisson", "poisson", "rate", "real(n, h)", 0, False),
    Family("Bernoulli", "bernoulli", _ODDS, "logits=real(n, h)", 0, False),
    Family("Categorical", "categorical", _ODDS, "logits=real(n, h)", 0, False),
    Family("OneHotCategorical", "one_hot_categorical", _ODDS, "real(n, h)", 1, False),
    Family("Dirichlet", "dirichlet", "concentration", "real(n, h)", 1),
    Family(
        "MultivariateNormal",
        "multivariate_normal",
        "loc, covariance_matrix=None, precision_matrix=None, scale_tril=None",
        "real(n, h), torch.eye(h)",
        1,
    ),
)


def _without_last(shape: Shape, count: int) -> Shape:
    return rows.split_last(Tensor(Kind.TORCH, shape=shape), count)[0]


def _construct(family: Family, call: Call) -> Value:
    given = {name: value for name, value in call.args.items() if not call.is_none(name)}
    given.pop("validate_args", None)
    tensors = [tensor for name in given if (tensor := rows.optional(call, name))]
    if not tensors and (family.event_rank or family.name == "Categorical"):
        return Unknown("a distribution that is given no tensor")
    statistic = Tensor(Kind.TORCH, call.modes.default_dtype, call.modes.default_device, shape=())
    if tensors:
        is_uniform = len({tensor.dtype for tensor in tensors}) == 1 and call.modes.autocast is False
        dtype = tensors[0].dtype if is_uniform else None
        statistic.dtype = dtype if dtype is not None and dtype.is_float else None
        statistic.device = devices.common("add", tensors)
        statistic.origin = tensors[0].origin  # for a trail to where it got its device
    if family.name == "MultivariateNormal":
        parts = [t.but(shape=_without_last(t.shape, 1)) for t in tensors[1:]]
        tensors = [*tensors[:1], *parts]
    shape = shaping.broadcast_all(tensors)
    draw = statistic.but(shape=shape)
    if family.name == "Categorical":
        draw.dtype, draw.shape = INT64, _without_last(shape, 1)
    statistic.shape = _without_last(draw.shape, family.event_rank)
    location = NONE if family.name == "LogNormal" else given.pop("loc", NONE)
    fields = {
        _LOCATION: location,
        _SPREAD: tuple_of(*given.values()),
        _DRAW: draw,
        _STATISTIC: statistic,
        _EVENT_RANK: integer(family.event_rank),
    }
    return Handle(f"torch.distributions.{family.name}", fields)


def _field(call: Call, name: str, of: str = "self") -> Tensor:
    instance = call.args[of]
    found = current(instance.fields.get(name, NONE)) if isinstance(instance, Handle) else None
    return found.but() if isinstance(found, Tensor) else Tensor(Kind.TORCH)


def _event_rank(call: Call) -> int | None:
    instance = call.args["self"]
    found = instance.fields.get(_EVENT_RANK) if isinstance(instance, Handle) else None
    rank = found and as_size(found)
    return rank if isinstance(rank, int) else None


def _sample(call: Call) -> Value:
    draw = _field(call, _DRAW)
    if not call.is_none("sample_shape"):
        leading = listed_sizes(call.args["sample_shape"])
        draw.shape = shapes.unknown() if leading is None else (*leading, *draw.shape)
    return draw


def _log_prob(call: Call) -> Value:
    result, draw, value = _field(call, _STATISTIC), _field(call, _DRAW), rows.operand(call, "value")
    result.device = devices.common("sub", (value, draw))
    if draw.dtype is not INT64 and value.dtype is not result.dtype:
        result.dtype = None
    rank = _event_rank(call)
    shape = shaping.broadcast(draw.shape, value.shape, value)
    result.shape = shapes.unknown() if rank is None else _without_last(shape, rank)
    return result


def _entropy(call: Call) -> Value:
    return _field(call, _STATISTIC)


def _independent(call: Call) -> Value:
    base, count = call.args["self"], call.integer("reinterpreted_batch_ndims")
    rank = _event_rank(call)
    if not isinstance(base, Handle) or rank is None or count is None or not 0 <= count < 8:
        return Unknown("a distribution over an unknown one")
    statistic = _field(call, _STATISTIC)
    statistic.shape = _without_last(statistic.shape, count)
    changes = {_STATISTIC: statistic, _EVENT_RANK: integer(rank + count)}
    return Handle("torch.distributions.Independent", {**base.fields, **changes})


def _kl_divergence(call: Call) -> Value:
    if not all(isinstance(call.args[name], Handle) for name in "pq"):
        return Unknown("the divergence of unknown distributions")
    p, q = (_field(call, _STATISTIC, name) for name in "pq")
    device = devices.common("sub", (p, q))
    shape = shaping.broadcast(p.shape, q.shape, p, q)
    return Tensor(Kind.TORCH, p.dtype if p.dtype is q.dtype else None, device, shape=shape)


def _parameters(*owners: str) -> tuple[str, ...]:
    return tuple(f"{owner}.{field}" for owner in owners for field in (_LOCATION, _SPREAD))


def _members(families: list[str], *names: str) -> tuple[str, ...]:
    return tuple(f"torch.distributions.{family}.{name}" for family in families for name in names)


_ALL = [*(family.name for family in FAMILIES), "Independent"]
_SMOOTH = [*(family.name for family in FAMILIES if family.is_reparameterized), "Independent"]
_SELF = _parameters("self")

OPS = (
    *(
        Op(
            tuple(f"torch.distributions.{home}{family.name}" for home in ("", f"{family.module}.")),
            f"{family.params}, validate_args=None",
            result=partial(_construct, family),
        )
        for family in FAMILIES
    ),
    Op(
        ("torch.distributions.Independent", "torch.distributions.independent.Independent"),
        "self, reinterpreted_batch_ndims, validate_args=None",
        result=_independent,
    ),
    Op(
        ("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence"),
        "p, q",
        result=_kl_divergence,
        reads=_parameters("p", "q"),
    ),
    Op(
        _members(_ALL, "sample"),
        "self, sample_shape=None",
        result=_sample,
        reads=_SELF,
        cut=Cut.NO_GRAD,
    ),
    Op(_members(_SMOOTH, "rsample"), "self, sample_shape=None", result=_sample, reads=_SELF),
    Op(_members(_ALL, "log_prob"), "self, value", result=_log_prob, reads=(*_SELF, "value")),
    Op(_members(_ALL, "entropy"), "self", result=_entropy, reads=(f"self.{_SPREAD}",)),
)
