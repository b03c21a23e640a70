"""Runs a row's samples on the real library, and holds the row to what happens.

Every fact claimed must match, and every failure predicted must raise, also after some facts
about the arguments are hidden. See `generated` for the names that samples can use.
"""

import contextlib
import itertools
import math
import operator
import pkgutil
import random
import warnings

import numpy as np
import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU, CUDA, some_gpu
from tensorlint.facts.dtypes import BY_NAME, DType
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure
from tensorlint.facts.lineage import Site
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS, Gap
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import (
    Const,
    Dict,
    External,
    Handle,
    Presumed,
    Role,
    Scalar,
    Seq,
    ShapeValue,
    SliceValue,
    Unknown,
    Value,
)
from tensorlint.ops.apply import apply
from tensorlint.ops.call import Call
from tensorlint.ops.facets import layouts
from tensorlint.ops.signature import Arguments, bind, signature
from tests.ops.generated import Inputs

SITE = Site(None, None, None)
PLAIN = (Modes(), contextlib.nullcontext)
NO_GRAD = (Modes(grad=False), torch.no_grad)
AUTOCAST = (
    Modes(autocast=True, autocast_dtype=BY_NAME["bfloat16"], autocast_device="cpu"),
    lambda: torch.autocast("cpu"),
)
_PYTHON_TYPES = {"bool": bool, "int": int, "float": float, "str": str}

torch.set_num_threads(1)


def seeded(examples):
    """Runs a test with that many `random.Random` objects, the same ones every time."""
    options = settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(0)(options(given(random=st.randoms(use_true_random=True))(test)))


def dtype_of(real):
    name = (
        str(real).removeprefix("torch.") if isinstance(real, torch.dtype) else np.dtype(real).name
    )
    return BY_NAME.get(name)


def strides_of(real):
    if isinstance(real, torch.Tensor):
        return real.stride()
    return tuple(step // max(real.itemsize, 1) for step in real.strides)


def values_of(real):
    if isinstance(real, torch.Tensor):
        real = real.detach().numpy() if real.is_complex() else real.detach().double().numpy()
    return np.asarray(real, dtype=float) if real.dtype.kind in "biuf" else np.empty(0)


def ordinary_argument(name, *, on_gpu=False):
    device = some_gpu(Basis.MODULE, "it is on a GPU") if on_gpu else None
    presumed = Presumed(device, layout=Evidence(Basis.ARGUMENT, "it is contiguous"))
    return Unknown("an argument", Role.ARGUMENT, name).presuming(presumed)


def facts_of(real):
    """All that the linter could know of a real value."""
    if isinstance(real, torch.Tensor | np.ndarray | np.generic):
        is_torch = isinstance(real, torch.Tensor)
        shape, steps, values = tuple(real.shape), strides_of(real), values_of(real)
        facts = Tensor(Kind.TORCH if is_torch else Kind.NUMPY, dtype_of(real.dtype), CPU, False)
        facts.shape, facts.strides = shape, layouts.simplified(shape, steps)
        if values.size and np.isfinite(values).all():
            facts.bounds = Bounds(float(values.min()), float(values.max()), True)
        if is_torch:
            facts.grad, facts.leaf = real.requires_grad, real.is_leaf
        facts.flipped = any(step < 0 and size > 1 for step, size in zip(steps, shape, strict=True))
        return facts
    if isinstance(real, torch.Size):
        return ShapeValue(tuple(real))
    if isinstance(real, list | tuple):
        return Seq("list" if isinstance(real, list) else "tuple", tuple(map(facts_of, real)))
    if isinstance(real, dict):
        return Dict({key: facts_of(item) for key, item in real.items()})
    if isinstance(real, slice):
        return SliceValue(facts_of(real.start), facts_of(real.stop), facts_of(real.step))
    if real is None or real is ... or isinstance(real, int | float | str):
        return Const(real)
    return _named(real)


def _named(real):
    is_numpy_type = isinstance(real, type) and issubclass(real, np.generic)
    if is_numpy_type or isinstance(real, torch.dtype | np.dtype):
        return dtype_of(real) or Unknown("a rare dtype")
    if isinstance(real, torch.memory_format):
        return External(str(real))
    if isinstance(real, type):
        return External(f"{real.__module__}.{real.__name__}")
    return CPU if isinstance(real, torch.device) else Unknown("some object")


def hidden(value, random, known):
    """The value with some facts forgotten. `known` collects what the new symbols stand for."""
    if isinstance(value, Seq) and value.items is not None:
        return Seq(value.type, tuple(hidden(item, random, known) for item in value.items))
    if isinstance(value, Const) and type(value.value) is int and value.value > 1:
        return Scalar("int", _symbol(value.value, known)) if random.random() < 0.2 else value
    if isinstance(value, DType) and random.random() < 0.2:
        return Unknown("hidden", name="x.dtype")
    if not isinstance(value, Tensor):
        return value
    if value.kind is Kind.TORCH and random.random() < 0.08:
        return Unknown("hidden")
    facets = ("dtype", "device", "grad", "strides", "bounds")
    changes = {facet: None for facet in facets if random.random() < 0.2}
    if random.random() < 0.6:
        # Sizes of 1 stay visible: symbols are declared to stand for larger ones.
        shape = [
            _symbol(size, known) if size > 1 and random.random() < 0.5 else size
            for size in value.shape
        ]
        start, end = sorted(random.randint(0, len(shape)) for _ in range(2))
        if random.random() < 0.4 and 1 not in value.shape[start:end]:
            gap = Gap(sizes.fresh_key())
            known[gap.elements_key] = math.prod(value.shape[start:end])
            shape[start:end] = [gap]
            if value.strides is not CONTIGUOUS:
                changes["strides"] = None
        changes["shape"] = tuple(shape)
    return value.but(**changes)


def _symbol(number, known):
    key = sizes.fresh_key()
    known[key] = number
    return sizes.atom(key)


def evaluated(size, known):
    """The number that a size stands for, or None if it has an unknown of its own."""
    if isinstance(size, int):
        return size
    if any(atom not in known for atoms, _ in size.terms for atom in atoms):
        return None
    return sum(factor * math.prod(map(known.get, atoms)) for atoms, factor in size.terms)


def assert_agrees(claim, real, known=None):
    """Each fact that `claim` states must hold of `real`, declared assumptions aside."""
    known = known or {}
    if isinstance(claim, Tensor):
        _assert_tensor(claim, real, known)
    elif isinstance(claim, Seq):
        assert not isinstance(real, torch.Tensor | np.ndarray), "not a sequence"
        members = claim.items or [claim.element] * len(real)
        if not any(isinstance(m, Tensor) and m.assumed & Assumed.SHAPE for m in members):
            assert claim.length is None or evaluated(claim.length, known) in (None, len(real))
        for member, item in zip(members, real, strict=False):
            assert_agrees(member, item, known)
        for at, field in enumerate(claim.fields):
            assert getattr(real, field) is real[at], field
    elif isinstance(claim, Const):
        assert claim.value == real, f"{claim.value} is really {real}"
    elif isinstance(claim, Scalar):
        assert isinstance(real, _PYTHON_TYPES[claim.type]), f"not a {claim.type}"
        assert claim.size is None or evaluated(claim.size, known) in (None, real)
    elif isinstance(claim, Handle):
        for field, value in claim.fields.items():
            if hasattr(real, field):
                assert_agrees(value, getattr(real, field), known)
    elif isinstance(claim, ShapeValue):
        _assert_layout(Tensor(Kind.MAYBE, shape=claim.shape), tuple(real), (), known)
    elif isinstance(claim, DType):
        assert claim is dtype_of(real)


def _assert_tensor(claim, real, known):
    if claim.kind is Kind.MAYBE and not isinstance(real, torch.Tensor):
        return
    if claim.kind in (Kind.PANDAS, Kind.IMAGE):
        real = np.asarray(real)
    expected = torch.Tensor if claim.kind in (Kind.TORCH, Kind.MAYBE) else np.ndarray | np.generic
    assert isinstance(real, expected), f"really a {type(real)}"
    if not claim.assumed & Assumed.DTYPE:
        assert claim.dtype in (None, dtype_of(real.dtype)), f"dtype is really {real.dtype}"
    if isinstance(real, torch.Tensor):
        assert claim.device is None or claim.device.type == real.device.type
    if isinstance(real, torch.Tensor) and not claim.assumed & Assumed.GRAD:
        assert claim.grad in (None, real.requires_grad), f"grad is really {real.requires_grad}"
    if claim.flipped:
        assert min(strides_of(real)) < 0, "not flipped"
    if claim.bounds is not None and not claim.assumed & Assumed.DTYPE:
        values = values_of(real)
        values = values[np.isfinite(values)]
        slack = 0.02 * (1 + np.abs(values))  # rounding in bfloat16
        is_inside = (values + slack >= claim.bounds.low) & (values - slack <= claim.bounds.high)
        assert is_inside.all(), f"values {values} are outside {claim.bounds}"
    if not claim.assumed & Assumed.SHAPE:
        _assert_layout(claim, tuple(real.shape), strides_of(real), known)


def _assert_layout(claim, shape, steps, known):
    fitted = shapes.with_rank(claim.shape, claim.strides, len(shape))
    if not shape and shapes.rank(claim.shape) is None:
        return  # torch lets axis 0 of a 0-dim tensor be named; rows take a named axis to exist
    assert fitted is not None, f"shape is really {shape}"
    for size, actual in zip(fitted[0], shape, strict=True):
        number = evaluated(size, known)
        assert number is None or max(number, 0) == actual, f"shape is really {shape}"
    if 0 in shape or claim.strides is None or claim.assumed & Assumed.LAYOUT:
        return
    claimed = shapes.contiguous_strides(shape) if claim.strides is CONTIGUOUS else fitted[1]
    for stride, actual, size in zip(claimed, steps, shape, strict=True):
        matches = size == 1 or evaluated(stride, known) in (None, actual)
        assert matches, f"strides {claim.strides} are really {steps}"


def predict(op, name, positional, keywords=None, modes=PLAIN[0]):
    """The row's answer for these abstract arguments; None if they do not fit its parameters."""
    bound = bind(op.params, Arguments(positional, keywords or {}))
    return None if bound is None else apply(op, Call(name, bound, modes), SITE)


def run_real(op, name, positional, keywords):
    attribute = name.rpartition(".")[2]
    if op.is_property:
        return getattr(positional[0], attribute)
    target = getattr(operator, attribute, None) if attribute.startswith("__") else None
    result = (target or pkgutil.resolve_name(name))(*positional, **keywords)
    if op.mutates and result is None:
        at = signature(op.params).positional.index(op.mutates)
        return positional[at] if at < len(positional) else keywords[op.mutates]
    return result


def arguments_of(sample, inputs):
    inputs["_collect"] = lambda *positional, **keywords: (positional, keywords)
    return eval(f"_collect({sample})", {}, inputs)


def check_call(op, name, positional, keywords, random, mode=PLAIN, real=None):
    """Whether the call told anything: it ran, or the row foresaw that it would not."""
    modes, context = mode
    exact = [facts_of(value) for value in positional], {k: facts_of(v) for k, v in keywords.items()}
    try:
        with context():
            outcome = real() if real else run_real(op, name, positional, keywords)
    except Exception as error:
        outcome = error
    has_raised = isinstance(outcome, Exception)
    is_informative = not has_raised
    for attempt in range(3):
        known = {}
        values, named = exact
        if attempt:
            values = [hidden(value, random, known) for value in values]
            named = {key: hidden(value, random, known) for key, value in named.items()}
        claim = predict(op, name, values, named, modes)
        try:
            assert has_raised or claim is not None, "the arguments do not bind"
            if isinstance(claim, Failure):
                is_informative = True
                assert has_raised or (attempt and claim.assumed), "it does not raise"
            elif not has_raised:
                assert_agrees(claim, outcome, known)
        except AssertionError as error:
            shown = ", ".join(map(_shown, (*values, *named.values())))
            raise AssertionError(f"{name}({shown}) {known} gave {_shown(claim)}: {error}") from None
    return is_informative


def _shown(value):
    if isinstance(value, Seq) and value.items is not None:
        return f"[{', '.join(map(_shown, value.items))}]"
    if isinstance(value, Tensor):
        return f"<{value!r} {value.strides}>"
    return repr(value.value) if isinstance(value, Const) else repr(value).rpartition("values.")[2]


def check_op(op, examples=8, extra=None, modes=(PLAIN, PLAIN, PLAIN, NO_GRAD), make=Inputs):
    """Runs each sample `examples` times, under each of the row's names in turn."""
    names = itertools.cycle(op.names)
    informative = set()

    @seeded(1)
    def run(random):
        for sample in op.samples:
            # A sample that has only raised so far gets some more chances.
            for attempt in range(max(examples, len(op.names)) * 6):
                if attempt >= max(examples, len(op.names)) and sample in informative:
                    break
                name = next(names)
                try:
                    positional, keywords = arguments_of(sample, make(random, extra))
                except (RuntimeError, IndexError, ValueError):
                    continue
                if check_call(op, name, positional, keywords, random, random.choice(modes)):
                    informative.add(sample)

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        run()
    assert informative == set(op.samples), f"never ran: {set(op.samples) - informative}"


def junk():
    """Arguments of every kind, sensible or not."""
    gap, size = shapes.unknown(), sizes.fresh()
    tensor_shapes = ((), (0,), (3,), (2, 3), (size, 1, 4), (2, 3, 4, 5), gap, (2, *gap), (*gap, 3))
    dtypes = itertools.cycle((BY_NAME["float32"], None, BY_NAME["int64"], BY_NAME["bool"]))
    tensors = [
        Tensor(kind, next(dtypes), device, None, shape, strides, limits)
        for shape in tensor_shapes
        for kind, device, strides, limits in (
            (Kind.TORCH, CPU, CONTIGUOUS, Bounds(-1, 2**40)),
            (Kind.TORCH, CUDA, (2,) * len(shape), Bounds(-math.inf, math.inf)),
            (Kind.NUMPY, CPU, None, None),
        )
    ]
    literals = (None, ..., True, 0, 1, 2, -1, -2, 7, 10**400, 0.5, math.inf, math.nan, "", "a", b"")
    plain = [
        *map(Const, literals),
        *map(Scalar, _PYTHON_TYPES),
        Unknown("junk"),
        ordinary_argument("junk", on_gpu=True),
        *(ShapeValue(shape) for shape in ((), (2, size), gap)),
        SliceValue(Const(None), Const(2), Const(0)),
        SliceValue(Unknown("junk"), Const(-1), Const(None)),
        *(BY_NAME["float16"], CUDA, External("torch.channels_last"), Handle("junk"), Dict({})),
    ]
    chooser = random.Random(0)
    sequences = [Seq("list", None), Seq("list", None, tensors[9]), Seq("tuple", (), None)]
    for pool in (tensors, plain[:9], plain + tensors):
        for count in (1, 2, 2, 2, 3, 3):
            sequences.append(Seq("tuple", tuple(chooser.choices(pool, k=count))))
    return tensors, [*plain, *plain[:9], *sequences, *tensors[::3]]


def check_junk(op, examples=40, pools=junk()):  # noqa: B008
    """Whatever it is given, a row answers with a value or a `Failure`."""
    tensors, anything = pools
    parameters = signature(op.params)
    chooser = random.Random(op.names[0])
    for _ in range(examples):
        bound = {}
        for at, (name, default) in enumerate(parameters.defaults.items()):
            pool = tensors if chooser.random() < (0.3 if at else 0.7) else anything
            bound[name] = default if default and chooser.random() < 0.5 else chooser.choice(pool)
        if parameters.star:
            items = tuple(chooser.choices(anything, k=chooser.randrange(4)))
            bound[parameters.star] = Seq("tuple", items if chooser.random() < 0.9 else None)
        if parameters.double_star:
            bound[parameters.double_star] = Dict({})
        try:
            outcome = apply(op, Call(chooser.choice(op.names), bound, Modes()), SITE)
        except Exception as error:
            shown = {name: _shown(value) for name, value in bound.items()}
            raise AssertionError(f"{op.names[0]} crashes on {shown}") from error
        assert isinstance(outcome, Value | Failure)
