"""The result of an out-of-place tensor op is dropped.

On a tensor, `.to()`, `.cuda()`, `.float()` and `.add()` return a new tensor and change nothing.
The same calls on a module do change it, which is how the habit forms.

```python
x = torch.arange(4)
x.float()  # expect: TNS206
```

Assign the result, or use the in-place form:

```python
x = torch.arange(4)
x = x.float()
x.add_(1)
```

Inside a function, a dropped `x * y`, `np.clip`, `np.append`, `astype` of an array or `resize` of an
image is reported too.

Limits: the receiver must be known to be a tensor, or be computed with elsewhere in its function,
or be named as one, like `images`, or be unpacked from a loader's batch. The last line of a notebook
cell, tests and timing code are left alone.
"""

from bisect import bisect_right
from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Called, Discarded
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import JOIN, UNKNOWN_MODEL
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import Const, Unknown
from tensorlint.mentions import dotted_name, imported_packages, last_name, methods_defined, names_in
from tensorlint.rules._core.edits import written_operands
from tensorlint.rules._core.report import Mistake, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._fixes.remedies import assign_result
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.nesting import code_around
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules._queries.training import MODULE_CALL, draws_batches

RULE = Rule("TNS206", "discarded-result", fixable=True)

_WORK = ("matmul", "linear", "conv", "embedding")
_ARITHMETIC = frozenset({"add", "sub", "mul", "div"})
_UPDATES = _ARITHMETIC | {"addcmul", "addcdiv", "clamp", "lerp"}
# Methods of arrays and images that sound as if they changed them.
_COPYING = frozenset(
    {f"{Kind.NUMPY.value}.{name}" for name in ("astype", "reshape", "transpose", "squeeze", "clip")}
    | {
        f"{Kind.IMAGE.value}.{name}"
        for name in ("convert", "resize", "crop", "rotate", "transpose")
    }
)
_NUMPY_FUNCTIONS = frozenset(
    f"numpy.{name}"
    for name in (
        "clip",
        "append",
        "delete",
        "insert",
        "reshape",
        "transpose",
        "expand_dims",
        "squeeze",
    )
)
# Whatever has these methods, be it a tensor or an array, they leave it as it is.
_NEVER_IN_PLACE = frozenset(
    {"reshape", "transpose", "permute", "squeeze", "unsqueeze", "masked_fill", "clamp"}
    | {"mul", "div", "flatten"}
)
_STATELESS = ("relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "softmax", "dropout")
# The batches of these libraries move in place, and are then indexed or given to a model.
_HAVE_BATCH_OBJECTS = frozenset({"transformers", "torch_geometric"})
_PROVES_NOTHING = frozenset({"cast", "getitem", "setitem", "clone", "detach", "numpy"})
_TIMERS = frozenset({"perf_counter", "timeit", "synchronize", "record", "profile"})


@RULE.on(Discarded)
def check(event: Discarded, review: Review) -> Iterator[Report]:
    statement, value = event.site.node, event.value
    if value.origin is None or _is_for_effect(event) or _ends_cell(event.site.source, statement):
        return
    arms = (statement.body, statement.orelse) if isinstance(statement, ir.IfExp) else (statement,)
    for result in ancestors(value, lambda origin: origin.op == JOIN):
        made = review.event_of(result.origin) if result.origin else None
        if made is not None and made.site.node in arms and made.site.caller is event.site.caller:
            yield from _dropped(made, review)


def _dropped(made: Applied, review: Review) -> Iterator[Report]:
    operand, receiver = _operand(made), made.arguments.get(0)
    is_function = made.name.startswith("torch.") and not made.name.startswith("torch.Tensor.")
    is_function = is_function or made.name in _NUMPY_FUNCTIONS
    receiver = (
        latent_tensor(receiver) if is_function and isinstance(receiver, Unknown) else receiver
    )
    if operand is None or not isinstance(receiver, Tensor) or not _is_pure(made):
        return
    if not receiver.is_torch and conventions.MODEL.fits(last_name(operand)):
        if made.key == "reshape":
            return  # the models of inference engines are given a new input shape in place
    if receiver.kind is Kind.MAYBE and made.key in _NEVER_IN_PLACE:
        is_own = made.name.rpartition(".")[2] in methods_defined(made.site.source)
        if is_own or _has_other_methods(operand, made, review):
            return
    if made.name in _COPYING and _is_unknown_attribute(receiver, operand):
        return  # only the method's name says that `self.env` is an array
    evidence = []
    is_sure = made.name in _COPYING or made.key in _NEVER_IN_PLACE or made.layer is not None
    if not receiver.is_torch and not is_sure and not is_function:
        if (use := _use_as_tensor(operand, made, review)) is not None:
            claim = f"`{dotted_name(operand)}` is a tensor, since this computes with it"
            evidence.append(Evidence(Basis.AUTHOR, claim, use.site))
        elif receiver.origin is not None and receiver.origin.op == UNKNOWN_MODEL:
            evidence += receiver.assumed & Assumed.KIND
        elif made.key == "cast" and (
            _is_named_as_tensor(operand, made) or _is_part_of_batch(operand, made, review)
        ):
            evidence.append(Evidence(Basis.NAME, "what is moved is a tensor", made.site))
        else:
            return
    has_other_form = made.key != "cast" and made.name.startswith("torch.")
    yield Report(
        made.site,
        f"the result of {spelling(made.site)} is dropped; it does not work in place",
        "assign the result" + ", or use the in-place form" * has_other_form,
        certain=made.key == "cast",
        remedy=None if receiver.is_parameter else assign_result(made.site, operand, review),
        evidence=evidence,
        mistake=_unchanged(made),
    )


def _is_unknown_attribute(receiver: Tensor, operand: ir.Expr) -> bool:
    return isinstance(operand, ir.Attribute) and receiver.dtype is None and receiver.rank is None


def _has_other_methods(operand: ir.Expr, dropped: Applied, review: Review) -> bool:
    """Beside `query.filter(...)`, `query.flatten()` is that object's own."""
    unknown = (e for e in review.of(Called) if e.name.startswith("?.") and not e.modelled)
    calls = (e.site.node for e in unknown if e.context.function is dropped.context.function)
    receivers = (getattr(getattr(call, "func", None), "value", None) for call in calls)
    return dotted_name(operand) in filter(None, map(dotted_name, receivers))


def _is_named_as_tensor(operand: ir.Expr, dropped: Applied) -> bool:
    """`images` or `batch["image"]`. A whole batch may be an object that moves in place."""
    for loop in (run.site.node for run in dropped.context.loops[-1:]):
        if isinstance(loop, ir.For) and isinstance(items := loop.iterable, ir.Call):
            owner, _, method = dotted_name(items.func).rpartition(".")
            if method in ("items", "values") and conventions.BATCH.fits(owner):
                if dotted_name(operand) in names_in(loop.target):
                    return True  # `for name, value in batch.items(): value.to(device)`
        if isinstance(loop, ir.For) and conventions.TENSORS.fits(last_name(loop.iterable)):
            if dotted_name(operand) == dotted_name(loop.target) != "":
                return True  # `for each in tensors: each.cuda()`
    if isinstance(operand, ir.Subscript):
        is_keyed = isinstance(getattr(operand.index, "value", None), str)
        is_keyed = is_keyed or conventions.KEY.fits(last_name(operand.index))
        return is_keyed and conventions.BATCH.fits(last_name(operand.value))
    return isinstance(operand, ir.Name) and conventions.TENSOR.fits(operand.id)


def _is_part_of_batch(operand: ir.Expr, dropped: Applied, review: Review) -> bool:
    """`for x, y in loader: x.to(device)`."""
    name = dotted_name(operand)
    for run in filter(draws_batches, dropped.context.loops[-1:]):
        if isinstance(loop := run.site.node, ir.For):
            batch = loop.target
            if "enumerate" in names_in(loop.iterable) and isinstance(batch, ir.Display):
                batch = batch.items[-1] if batch.items else batch
            if isinstance(batch, ir.Display) and name and name in map(dotted_name, batch.items):
                return not _may_be_batch(operand, dropped, review)
    return False


def _may_be_batch(operand: ir.Expr, dropped: Applied, review: Review) -> bool:
    """An object that moves in place."""
    return not _HAVE_BATCH_OBJECTS.isdisjoint(imported_packages(review.source)) or any(
        isinstance(node, ir.Attribute | ir.Subscript)
        and dotted_name(node.value) == dotted_name(operand)
        for node in code_around(dropped)
        if node.start != operand.start and not _reads_as_tensor(node)
    )


def _use_as_tensor(operand: ir.Expr, dropped: Applied, review: Review) -> Applied | Called | None:
    """An op in the same function that is given the same variable. A module would not be."""
    name, call = dotted_name(operand), dropped.site.caller
    if not name or dropped.key not in ("cast", "detach") or dropped.context.function is None:
        return None
    may_be_batch = _may_be_batch(operand, dropped, review)
    for other in review.of(Applied):
        if other.context.function is dropped.context.function and other.site.caller is call:
            is_model = other.key == "model" and not may_be_batch
            if is_model or (other.key not in _PROVES_NOTHING and other.name.startswith("torch.")):
                if any(dotted_name(node) == name for node, _ in written_operands(other)):
                    return other
    for used in () if may_be_batch else review.keyed(Called, (MODULE_CALL,)):
        if used.context.function is dropped.context.function and used.site.caller is call:
            if name in map(dotted_name, getattr(used.site.node, "args", ())):
                return used
    return None


def _reads_as_tensor(node: ir.Node) -> bool:
    """`x.shape` or `x[:, 0]`."""
    if isinstance(node, ir.Subscript):
        return isinstance(node.index, ir.Display | ir.Slice)
    return last_name(node) in ("shape", "size", "dim", "dtype", "device")


def _unchanged(made: Applied) -> Mistake | None:
    """What a dropped move or cast left as it was."""
    before, after = made.args.get("input"), made.result
    while isinstance(before, Tensor) and before.origin and before.origin.op == "cast":
        if before.origin.site.node.start != made.site.node.start:
            break
        before = before.origin.inputs[0]  # `x.float().cuda()`
    if made.key != "cast" or not isinstance(before, Tensor) or not isinstance(after, Tensor):
        return None
    return Mistake("dtype" if before.device is after.device else "device", before.origin)


def _is_pure(made: Applied) -> bool:
    in_place = made.args.get("inplace") or made.arguments.keywords.get("inplace", Const(False))
    # NumPy's `out=None` writes nothing.
    is_written = made.mutated is not None and not isinstance(made.mutated, Const)
    if not isinstance(in_place, Const) or in_place.value or is_written:
        return False
    if made.layer is not None:
        return made.key in _STATELESS and made.context.module is not None
    if made.name in _NUMPY_FUNCTIONS:
        return made.context.function is not None
    if made.name in _COPYING or isinstance(made.site.node, ir.BinOp):
        # A script exported from a notebook is full of expressions that were there to be shown.
        is_known = made.name in _COPYING or (made.key in _ARITHMETIC and "torch" in made.name)
        return is_known and made.context.function is not None
    if made.key.startswith(_WORK) and not made.name.startswith("torch.Tensor."):
        return False  # nobody takes these for in-place; they are run to be timed, or for `max_norm`
    is_torch = made.name.startswith("torch.") and not made.name.endswith("_")
    return is_torch and made.key != "numpy" and isinstance(made.result, Tensor)


def _operand(made: Applied) -> ir.Expr | None:
    """The stored tensor that the author meant to change, if there is one."""
    node = made.site.node
    operand: ir.Expr | None
    if isinstance(node, ir.BinOp):
        operand = node.left
    elif not isinstance(node, ir.Call):
        return None
    elif made.name in _COPYING:
        operand = getattr(node.func, "value", None)  # `Image.open(path).convert(...)` tests a file
    elif made.layer or not made.name.startswith("torch.Tensor."):
        operand = node.args[0] if node.args else None
    else:
        operand = node
        while isinstance(operand, ir.Call) and isinstance(operand.func, ir.Attribute):
            if operand.func.attr.endswith("_") and made.key not in _UPDATES:
                return None  # the chain did its work in place
            operand = operand.func.value
    if getattr(operand, "id", "") in ("torch", "F", "self"):
        return None
    return operand if isinstance(operand, ir.Name | ir.Attribute | ir.Subscript) else None


def _is_for_effect(event: Discarded) -> bool:
    function = event.context.function
    if function is None:
        return False
    name = function.node.name
    is_named_so = conventions.RUN_FOR_EFFECT.fits(name) and not conventions.EVALUATION.fits(name)
    mentions = function.node.mentions
    return is_named_so or not (_TIMERS.isdisjoint(mentions) or "zero_grad" in mentions)


def _ends_cell(source: ir.Source, node: ir.Node) -> bool:
    if not source.cell_starts:
        return False
    cell = bisect_right(source.cell_starts, source.position(node.start)[0])
    same_cell = (
        statement
        for statement in reversed(source.body)
        if bisect_right(source.cell_starts, source.position(statement.start)[0]) == cell
    )
    return getattr(next(same_cell, None), "value", None) is node
