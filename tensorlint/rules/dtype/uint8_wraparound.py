"""uint8 arithmetic can leave 0 to 255, and then wraps around silently.

`10 - 20` is 246 in uint8, so the `abs` of a difference of two images is wrong, and a brightened
pixel turns dark. OpenCV, Pillow and `torchvision.io` all give uint8. A cast to uint8 wraps too,
which is reported where a picture has had Gaussian noise added and no clipping, or is multiplied by
more than 1 and stored back.

```python
import cv2

before, after = cv2.imread("a.png"), cv2.imread("b.png")
change = np.abs(after - before)  # expect: TNS301
```

Widen one operand first, to int32 or float32 (int16 overflows when squared). Forms that cannot wrap
are not reported:

```python
import cv2

before, after = cv2.imread("a.png"), cv2.imread("b.png")
change = np.abs(after.astype(np.int32) - before)
negative = 255 - before
stretched = before - before.min()
spread = np.maximum(before, after) - np.minimum(before, after)
```

Limits: an error only where the values are known; otherwise a warning. A uint8 that is subtracted
from 1, multiplied by 255 or called a mask is taken to hold only 0 and 1. Labels that are
only multiplied by a constant are taken to be few. A hue, `- 128` on the way to int8, and `- 1` in
code that tests for an ignored label are taken to wrap on purpose.
"""

from collections.abc import Iterator
from itertools import islice

from tensorlint import conventions, ir
from tensorlint.conventions import Convention
from tensorlint.events import Applied
from tensorlint.facts.dtypes import BOOL, INT8, UINT8
from tensorlint.facts.lineage import PARAMETER, Origin
from tensorlint.facts.tensor import Assumed, Bounds, Kind, Tensor
from tensorlint.facts.values import Const, Scalar, Unknown, Value
from tensorlint.mentions import names_in
from tensorlint.rules._core.edits import add_method, operand_node, written_operands
from tensorlint.rules._core.report import Remedy, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.nesting import code_around
from tensorlint.rules._queries.ordering import is_at_least, is_masked, starts_as_zeros
from tensorlint.rules._queries.trails import dtype_trail

RULE = Rule("TNS301", "uint8-wraparound", guard=True, fixable=True, on_paths=True)

_WORDS = {
    "sub": "subtraction",
    "neg": "negation",
    "diff": "`diff`",
    "add": "sum",
    "mul": "product",
    "pow": "power",
    "square": "square",
}
_ANY = Bounds(0, 255)
_IGNORED_LABELS = (254, 255)
_KEEPS_NOISE = frozenset({"add", "mul", "cast", "reshape", "round"})
_FURTHEST_NOISE = 8


@RULE.on(Applied, *_WORDS)
def check(event: Applied, review: Review) -> Iterator[Report]:
    result = event.result
    if not isinstance(result, Tensor) or result.dtype is not UINT8 or result.kind is Kind.MAYBE:
        return
    if event.name.startswith(("cv2.", "PIL.")):
        return  # these saturate
    left = event.args.get("input") or next(iter(event.args.values()))
    right = event.args.get("other") or event.args.get("exponent")
    numbers = (v.value for v in (left, right) if isinstance(v, Const) and type(v.value) is int)
    if result.kind is Kind.NUMPY and any(number > _ANY.high for number in numbers):
        return  # NumPy 1 widens the result, and NumPy 2 raises
    wraps = _wraps(event, left, right)
    operands = [v for v in (left, right) if isinstance(v, Tensor) and v.dtype is UINT8]
    if (
        wraps is False
        or not operands
        or _is_selected(event, review)
        or _is_bit_work(result, review)
        or _is_meant_to_wrap(event, right, review)
        or _spreads_labels(event, operands[0], left if operands[0] is right else right, review)
    ):
        return
    direction = "below 0" if event.key in ("sub", "neg", "diff") else "above 255"
    yield Report(
        event.site,
        f"uint8 {_WORDS[event.key]} wraps around {direction}",
        "widen an operand to int32 or float32 first",
        bool(wraps),
        repr(operands[0]),
        dtype_trail(operands[0]),
        _remedy(event, operands[0], review),
        evidence=result.assumed & Assumed.DTYPE,
    )


@RULE.on(Applied, "cast")
def check_noise(event: Applied, review: Review) -> Iterator[Report]:
    """Gaussian noise has no bounds, by itself or added to a picture."""
    source, result = event.args.get("input"), event.result
    if not isinstance(source, Tensor) or getattr(result, "dtype", None) is not UINT8:
        return
    terms = islice(ancestors(source, lambda step: step.op in _KEEPS_NOISE), _FURTHEST_NOISE)
    noise = next((term.origin for term in terms if _is_centred_noise(term.origin)), None)
    if noise is None or source.dtype is UINT8 or conventions.is_test_file(event.site.source.path):
        return
    # Random numbers that meet no picture are only a stand-in for one.
    is_added = (
        source.origin is not None and source.origin.op == "add" and len(source.origin.inputs) > 1
    )
    if is_added or any(map(_adds_arrays, _users(event, review))):
        yield Report(
            event.site,
            "noise that falls below 0 or above 255 wraps around in uint8",
            "add the noise in a wider type, and clip to 0 and 255 before the cast",
            label=repr(source),
            trail=[Step(noise.site, "this noise is unbounded, and as often negative as not")],
        )


def _adds_arrays(step: Origin) -> bool:
    return step.name.startswith("cv2.add") or (step.op == "add" and len(step.inputs) > 1)


@RULE.on(Applied, "setitem")
def check_scaled_store(event: Applied, review: Review) -> Iterator[Report]:
    """`image[..., 2] = image[..., 2] * gain` is computed in floats, and wraps when it is stored."""
    value = event.args.get("value")
    if getattr(event.mutated, "dtype", None) is not UINT8 or not isinstance(value, Tensor):
        return
    made = value.origin
    if made is None or made.op != "mul" or value.dtype is None or not value.dtype.is_float:
        return
    left, right = made.arguments["input"], made.arguments["other"]
    for image, gain in ((left, right), (right, left)):
        if isinstance(image, Tensor) and image.dtype is UINT8 and _bounds(event, image) == _ANY:
            if _highest(gain) > 1 and not conventions.HUE.fits_any(names_in(event.site.node)):
                yield Report(
                    event.site,
                    "a product above 255 wraps around when it is stored as uint8",
                    "clip it to 255 first",
                    label=repr(value),
                    trail=dtype_trail(image),
                    evidence=image.assumed & Assumed.DTYPE,
                )


def _highest(number: Value) -> float:
    if isinstance(number, Const):
        return number.value if isinstance(number.value, float) else 0
    limits = number.bounds if isinstance(number, Tensor) else getattr(number, "limits", None)
    return limits[1] if limits else 0


@RULE.on(Applied, "add", "sub")
def check_clipped_too_late(event: Applied, review: Review) -> Iterator[Report]:
    """`np.clip(image + amount, 0, 255)` expects to leave the range, whatever integer is added."""
    image, amount = event.args.get("input"), event.args.get("other")
    if not isinstance(image, Tensor) or image.dtype is not UINT8 or image.kind is Kind.MAYBE:
        return
    if event.name.startswith(("cv2.", "PIL.")) or not _is_some_integer(amount):
        return
    clips = (user.arguments.values() for user in _users(event, review) if user.op == "clamp")
    if any(getattr(limit, "value", None) == 255 for limits in clips for limit in limits):
        yield Report(
            event.site,
            f"uint8 {_WORDS[event.key]} wraps around before it is clipped",
            "widen an operand to int32 or float32 first",
            label=repr(image),
            trail=dtype_trail(image),
            remedy=_remedy(event, image, review),
            evidence=image.assumed & Assumed.DTYPE,
        )


def _is_some_integer(value: Value | None) -> bool:
    """One without known limits, or a parameter whose default is an integer."""
    if isinstance(value, Scalar):
        return value.type == "int" and not value.limits
    made = value.origin if isinstance(value, Unknown) else None
    default = getattr(made.site.node, "default", None) if made and made.op == PARAMETER else None
    return isinstance(default, ir.Constant) and type(default.value) is int and default.value != 0


def _is_centred_noise(step: Origin | None) -> bool:
    if step is None or step.op not in ("normal", "randn", "standard_normal", "randn_like"):
        return False
    centre = step.arguments.get("loc") or step.arguments.get("mean")
    return not isinstance(centre, Const) or centre.value == 0


def _users(event: Applied, review: Review) -> list[Origin]:
    return review.users(event.result.origin) if event.result.origin else []


def _wraps(event: Applied, left: Value, right: Value | None) -> bool | None:
    """True where it is known to, False where it cannot or is not worth a warning."""
    a = _bounds(event, left)
    if event.key in ("neg", "diff"):
        return False if a is None or a.high == 0 else None
    b = _bounds(event, right) if right is not None else Bounds(2, 2, True)
    if a is None or b is None:
        return False
    # With one operand a single number, the other's extremes are sure to meet it.
    is_sure = a.reached and b.reached and (a.low == a.high or b.low == b.high)
    if event.key == "sub" and right is not None:
        if (
            a.low >= b.high
            or (isinstance(left, Const) and left.value == 1)
            or is_at_least(left, right)
        ):
            return False
        if event.context.branch is not None and all(
            getattr(v, "rank", 0) == 0 for v in (left, right)
        ):
            return False if _is_compared(event) else None
        return True if is_sure or a.high < b.low else None
    if event.key == "add":
        highest = a.high + b.high
        if event.mutated is not None and not is_sure and starts_as_zeros(left):
            # `batch[i] += image` and `labels += region * number` fill each element once.
            if getattr(left, "base", None) is not None or is_masked(right):
                return False
        if min(a.high, b.high) <= 1 or (is_masked(left) and is_masked(right)):
            return is_sure and highest > 255
    elif event.key == "mul":
        highest = a.high * b.high
        if (255, 255) in (a[:2], b[:2]) and not is_sure:
            return False
    else:
        highest = a.high ** min(b.high, 8)
    return False if highest <= 255 else True if is_sure else None


def _bounds(event: Applied, value: Value) -> Bounds | None:
    if isinstance(value, Const) and isinstance(value.value, int):
        return Bounds(value.value, value.value, not value.assumed)
    if not isinstance(value, Tensor):
        return Bounds(*value.limits) if isinstance(value, Scalar) and value.limits else None
    if value.dtype is BOOL:
        return Bounds(0, 1)
    made = value.origin
    if made is not None and made.op == "sub" and made.inputs and value.bounds in (None, _ANY):
        if is_at_least(made.inputs[0], made.inputs[-1]):
            source = _bounds(event, made.inputs[0])
            return source and Bounds(0, source.high)
    if value.bounds is not None and value.bounds[:2] != _ANY[:2]:
        return value.bounds
    is_mask = event.key != "sub" and _is_called(conventions.MASK, event, value)
    return Bounds(0, 1) if is_mask else value.bounds or _ANY


def _is_called(convention: Convention, event: Applied, value: Value) -> bool:
    written = (node for node, operand in written_operands(event) if operand is value)
    return convention.fits_any(names_in(*written))


def _is_compared(event: Applied) -> bool:
    """`a - b if a > b else b - a`, on single pixels."""
    tests = (node for node in code_around(event) if isinstance(node, ir.Compare))
    return any(op in ("<", "<=", ">", ">=") for test in tests for op in test.ops)


def _spreads_labels(event: Applied, labels: Tensor, factor: Value | None, review: Review) -> bool:
    """`labels * 80` makes a few classes visible; `21 * labels + guesses` is for any number."""
    users = _users(event, review)
    is_scaling = event.key == "mul" and isinstance(factor, Const) and labels.bounds is None
    is_final = all(user.op != "add" for user in users)
    return is_scaling and is_final and _is_called(conventions.LABELS, event, labels)


def _is_bit_work(result: Tensor, review: Review) -> bool:
    """Next to an exclusive or, arithmetic modulo 256 is what is wanted."""
    if result.origin is None:
        return False
    earlier = (value.origin for value in islice(ancestors(result), 8))
    return any(
        step is not None and "xor" in step.op for step in (*earlier, *review.users(result.origin))
    )


def _is_meant_to_wrap(event: Applied, right: Value | None, review: Review) -> bool:
    """A hue is an angle; `- 128` may go on to int8; `- 1` makes label 0 the ignored label 255."""
    amount = getattr(right, "value", None)
    if conventions.HUE.fits_any(names_in(event.site.node)):
        return True
    if event.key != "sub" or event.result.origin is None:
        return False
    if amount == 128:
        made = [review.event_of(user) for user in review.users(event.result.origin)]
        return bool(made) and all(m and getattr(m.result, "dtype", None) is INT8 for m in made)
    return amount == 1 and any(map(_ignores_a_label, code_around(event)))


def _ignores_a_label(node: ir.Node) -> bool:
    """`label == 255`, `label != ignore_index` or `ignore_index=255`."""
    if not isinstance(node, ir.Compare | ir.Keyword | ir.Parameter | ir.Assign):
        return False
    is_named = conventions.IGNORED_LABEL.fits_any(
        (getattr(node, "name", "") or "", *names_in(node))
    )
    has_number = any(getattr(part, "value", 0) in _IGNORED_LABELS for part in ir.children(node))
    if isinstance(node, ir.Compare):
        return node.ops[0] in ("==", "!=") and (is_named or has_number)
    return is_named and has_number


def _is_selected(event: Applied, review: Review) -> bool:
    """`where(a > b, a - b, b - a)` and `x[x > 9] -= 10` keep only what did not wrap."""
    origin = event.result.origin
    users = review.users(origin) if origin else []
    if users and all(user.op == "where" for user in users):
        return True
    if event.key == "mul" and event.mutated is None:
        return False  # `n * labels[valid]` numbers the cells of a confusion matrix
    picked = origin.inputs[0].origin if origin and origin.inputs else None
    index = picked.arguments.get("index") if picked and picked.op == "getitem" else None
    return isinstance(index, Tensor) and index.dtype is BOOL


def _remedy(event: Applied, operand: Tensor, review: Review) -> Remedy | None:
    users = _users(event, review)
    if event.mutated is not None or any(user.op == "setitem" for user in users):
        return None  # the wide result would be stored back into uint8
    call = ".int()" if operand.kind is Kind.TORCH else '.astype("int32")'
    return add_method(event.site, operand_node(event, operand), call)
