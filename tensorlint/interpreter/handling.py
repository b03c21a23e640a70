"""What the author's handling of a value says of it, read from a function's tree.

`x.device` and `x.cpu()` say that `x` may be on a GPU, `x.detach()` that it needs grad, and
`x.unsqueeze(0)` that it is a tensor. Such a claim holds at every use of the same value, above and
below, and of the values that it was computed from. Handling a value in one place and not in the
next is the bug.

    boxes, scores = detect(image)
    best = scores.max().cpu()   # a claim on `scores`, and so on `boxes`, which came with it
    plot(boxes.numpy())
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensorlint import conventions, ir
from tensorlint.facts.evidence import COPIED_TO_HOST
from tensorlint.mentions import dotted_name, last_name, names_in


class Claim(enum.Enum):
    """Each value completes "assumes that `x` ..."."""

    ON_GPU = "is on a GPU"
    ON_HOST = "is on the CPU"
    NEEDS_GRAD = "needs grad"
    TENSOR = "is a tensor"


class Sign(NamedTuple):
    """The code that makes a claim."""

    node: ir.Node
    reason: str  # completes "since ... here"


Claims = dict[Claim, Sign]

MATCHED = "a tensor is made to match it"

# Methods that, among the things PyTorch programs handle, only tensors have.
_TENSOR_METHODS = frozenset(
    {
        *("permute", "contiguous", "unsqueeze", "type_as", "expand_as", "view_as", "reshape_as"),
        *("masked_fill", "clamp", "clamp_min", "clamp_max", "numel", "topk", "unbind"),
        *("index_select", "new_zeros", "new_ones", "new_full", "new_empty", "new_tensor"),
        *("is_contiguous", "repeat_interleave", "movedim", "rsqrt", "masked_select", "index_add"),
    }
)
MAKES_TENSORS = frozenset(
    {"zeros", "ones", "full", "empty", "eye", "arange", "linspace", "rand", "randn", "randint"}
    | {"randperm", "tensor", "Tensor", "FloatTensor", "LongTensor", "hann_window"}
)
_VARIABLES = (ir.Name, ir.Attribute, ir.Subscript)
_NOT_READ = frozenset({ir.Constant, ir.FunctionDef, ir.ClassDef, ir.Lambda})
_WRAPS_HOST_DATA = frozenset({"from_numpy", "as_tensor"})
_FOLLOWS_DEVICE = frozenset({"device", "is_cuda", "get_device"})
_MOVES = frozenset({"to", "cuda", "cpu", "type", "type_as"})
_ASKS_TYPE = frozenset({"isinstance", "is_tensor", "hasattr", "type"})
_TORCH = frozenset({"torch", "th", "F", "functional", "autograd"})
_WRAPS_ITEMS = frozenset({"enumerate", "zip", "tqdm", "iter", "next"})
# Methods whose result has the device and the gradient of their receiver.
_PASSES_ON = frozenset(
    {
        *("view", "reshape", "permute", "transpose", "squeeze", "unsqueeze", "flatten", "t"),
        *("contiguous", "clone", "float", "double", "half", "mean", "sum", "abs", "pow"),
        *("sigmoid", "softmax", "exp", "log", "clamp", "expand", "repeat"),
    }
)
_KEEPS_DEVICE = _PASSES_ON | {"detach", "long", "int", "bool", "byte", "argmax", "max", "min"}


class _Variable:
    """One value: a name between two assignments, or a fixed attribute or key of it."""

    __slots__ = (
        "batch",
        "claims",
        "is_any_type",
        "is_loader",
        "is_moved",
        "may_be_number",
        "parts",
        "same_device",
        "terms",
        "uses",
    )

    def __init__(self) -> None:
        self.uses: list[ir.Node] = []
        self.claims: Claims = {}
        self.parts: dict[str, _Variable] = {}
        self.same_device: list[_Variable] = []  # its operands, or what was unpacked with it
        self.terms: list[_Variable] = []  # what it is the sum of
        self.batch: _Batch | None = None
        self.is_loader = False
        self.is_any_type = False  # the code asks what it is, so no claim holds on every path
        self.is_moved = False  # it, or what is computed from it, is sent to a GPU
        self.may_be_number = False  # it is an operand of arithmetic

    def claim(self, claim: Claim, sign: Sign) -> None:
        pending, seen = [(self, False)], set()
        for variable, is_doubtful in pending:
            if claim in variable.claims or variable.is_any_type or variable in seen:
                continue
            if variable.is_moved and sign.reason == COPIED_TO_HOST and claim is Claim.ON_GPU:
                continue  # beside `labels.cuda()`, `labels.cpu()` is only habit
            seen.add(variable)
            # `(torch.arange(n) / n).device` does not make `n` a tensor, let alone one on a GPU.
            is_factor = variable.may_be_number and variable is not self
            is_doubtful = (is_doubtful or is_factor) and not variable.parts
            if not is_doubtful or sign.reason == COPIED_TO_HOST:
                variable.claims[claim] = sign
            if claim is Claim.ON_GPU:
                pending += ((other, is_doubtful) for other in variable.same_device)

    def note_move(self) -> None:
        if not self.is_moved:
            self.is_moved = True
            for operand in () if self in self.same_device else self.same_device:
                operand.note_move()


class _Batch:
    """What one step of a loop draws from a data loader."""

    def __init__(self, target: ir.Expr) -> None:
        self.target = target
        self.move: ir.Node | None = None


class _Reader:
    """Walks one function in the order of its text."""

    def __init__(self, unit: ir.FunctionDef | ir.Source, is_imported: bool) -> None:
        parameters = unit.parameters if isinstance(unit, ir.FunctionDef) else ()
        self._is_imported = is_imported
        self.variables: list[_Variable] = []
        self.batches: list[_Batch] = []
        self.parameters = {parameter.name: self._new() for parameter in parameters}
        self._names = dict(self.parameters)
        for parameter in parameters:
            self.parameters[parameter.name].uses.append(parameter)
        self._signs: list[tuple[_Variable, Claim, Sign]] = []
        self._conditions: list[ir.Expr] = []
        self._visit_all(unit.body)
        for variable, claim, sign in self._signs:
            variable.claim(claim, sign)

    def _new(self) -> _Variable:
        self.variables.append(_Variable())
        return self.variables[-1]

    def _variable(self, node: ir.Node) -> _Variable | None:
        if isinstance(node, ir.Name):
            if node.id not in self._names:
                self._names[node.id] = self._new()
            return self._names[node.id]
        key = _key_of(node)
        whole = None if key is None else self._variable(node.value)  # type: ignore[attr-defined]
        if key is None or whole is None:
            return None
        if key not in whole.parts:
            whole.parts[key] = self._new()
            whole.parts[key].batch = whole.batch
        return whole.parts[key]

    def _visit_all(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            self._visit(node)

    def _visit(self, node: ir.Node) -> None:
        if isinstance(node, _VARIABLES):
            self._use(node)
        elif type(node) in _NOT_READ:
            pass
        elif isinstance(node, ir.Call):
            self._call(node)
        elif isinstance(node, ir.Assign):
            if node.value is not None:
                self._visit(node.value)
                for target in node.targets:
                    self._assign(target, node.value)
        elif isinstance(node, ir.Keyword):
            self._visit(node.value)
        elif isinstance(node, ir.If):
            self._fork(node.test, node.body, node.orelse)
        elif isinstance(node, ir.IfExp):
            self._fork(node.test, (node.body,), (node.orelse,))
        elif isinstance(node, ir.For):
            self._visit(node.iterable)
            self._bind(node.target, self._batch(node.target, node.iterable))
            self._visit_all((*node.body, *node.orelse))
        elif isinstance(node, ir.Comprehension):
            outer = self._names.copy()
            for clause in node.clauses:
                self._visit(clause.iterable)
                whole = self._variable(clause.iterable)
                self._bind(clause.target, whole.batch if whole else None)
                self._visit_all(clause.conditions)
            self._visit_all(filter(None, (node.key, node.element)))
            self._names = outer
        elif isinstance(node, ir.WithItem | ir.NamedExpr):
            self._visit(node.context if isinstance(node, ir.WithItem) else node.value)
            self._bind(node.target)
        else:
            self._visit_all(ir.children(node))

    def _use(self, node: ir.Name | ir.Attribute | ir.Subscript) -> None:
        if (variable := self._variable(node)) is not None:
            variable.uses.append(node)
        if isinstance(node, ir.Name):
            return
        if isinstance(node, ir.Subscript):
            self._visit(node.index)
        elif node.attr in _FOLLOWS_DEVICE and not conventions.SETTINGS.fits(last_name(node.value)):
            self._follows(node.value, node)
        self._visit(node.value)

    def _call(self, node: ir.Call) -> None:
        name = last_name(node.func)
        if name == "set_device":
            return  # the `x.device` that it is given is a setting
        self._visit_all((node.func, *node.args, *node.keywords))
        if _asks_type(node):
            for variable in self._operands(node.args[0]):
                variable.is_any_type = True
        elif (matched := _matched_in_dtype_only(node)) is not None:
            self._follows(matched, node, MATCHED)
        elif name == "backward" and len(node.args) == 1:  # `accelerator.backward(loss)`
            self._is_loss(self._variable(node.args[0]), Sign(node, "it is backpropagated"))
        elif isinstance(node.func, ir.Attribute):
            self._method(node, node.func.value, name)

    def _method(self, node: ir.Call, receiver: ir.Expr, name: str) -> None:
        variable = self._variable(receiver)
        if name == "cpu" and not node.args:
            self._on_gpu(receiver, Sign(node, COPIED_TO_HOST))
        elif name == "cuda" or (name == "to" and _names_device(node)):
            for moved in self._operands(receiver):
                moved.note_move()
                if moved.batch is not None:
                    moved.batch.move = moved.batch.move or node
        elif name in ("to", "type") and (matched := _cast_to_match(node, receiver)) is not None:
            self._follows(matched, node, MATCHED)
        elif name in ("to", "type_as") and len(node.args) == 1:
            if not conventions.SOME_TYPE.fits(last_name(node.args[0])):
                self._follows(node.args[0], node)
        elif name == "detach" and not node.args:
            if (source := self._source_of(receiver)) is not None:
                self._signs.append((source, Claim.NEEDS_GRAD, Sign(node, "it is detached")))
        elif name == "backward" and not node.args:
            self._is_loss(variable, Sign(node, "it is backpropagated"))
        if name == "numpy" and isinstance(receiver, ir.Call):
            variable = self._source_of(receiver) if last_name(receiver.func) == "cpu" else None
        elif name not in _TENSOR_METHODS and (name != "detach" or node.args):
            variable = None
        if variable is not None:
            self._signs.append((variable, Claim.TENSOR, Sign(node, f"`.{name}` is called")))

    def _follows(
        self, followed: ir.Expr, node: ir.Node, reason: str = "its device is followed"
    ) -> None:
        if not self._is_imported:  # a library follows devices as a matter of course
            self._on_gpu(followed, Sign(node, reason))

    def _on_gpu(self, node: ir.Expr, sign: Sign) -> None:
        # After `if use_cuda: x = x.cpu()`, it is on the CPU either way.
        # Under `if output_type == "pt":`, it is something else in the other arms.
        asked = list(names_in(*self._conditions))
        if not (conventions.ASKS_DEVICE.fits_any(asked) or conventions.ASKS_FORMAT.fits_any(asked)):
            self._signs += ((variable, Claim.ON_GPU, sign) for variable in self._operands(node))

    def _is_loss(self, loss: _Variable | None, sign: Sign) -> None:
        terms = [] if loss is None else [loss]
        for term in terms:
            terms += (other for other in term.terms if other not in terms)
            self._signs += ((term, Claim.NEEDS_GRAD, sign), (term, Claim.TENSOR, sign))

    def _source_of(self, node: ir.Expr) -> _Variable | None:
        """The one variable whose gradient `node` has."""
        while (variable := self._variable(node)) is None:
            if isinstance(node, ir.Call) and isinstance(node.func, ir.Attribute):
                if not _is_method(node) or node.func.attr not in {*_PASSES_ON, "cpu"}:
                    return None
                node = node.func.value
            else:
                return None
        return variable

    def _operands(self, node: ir.Node) -> Iterator[_Variable]:
        """The variables that are where `node` is, if they are tensors."""
        if last_name(node) in ("data", "T") and isinstance(node, ir.Attribute):
            yield from self._operands(node.value)
        elif (variable := self._variable(node)) is not None:
            yield variable
        elif isinstance(node, ir.Subscript):
            yield from self._operands(node.value)
        elif isinstance(node, ir.BinOp | ir.UnaryOp | ir.Display):
            for part in ir.children(node):
                if isinstance(node, ir.BinOp) and conventions.is_setting(last_name(part)):
                    continue  # `index % vocabulary.num_words`
                if isinstance(node, ir.BinOp) and (factor := self._variable(part)) is not None:
                    factor.may_be_number = True
                yield from self._operands(part)
        elif isinstance(node, ir.Call) and _is_method(node):
            if isinstance(node.func, ir.Attribute) and node.func.attr in _KEEPS_DEVICE:
                yield from self._operands(node.func.value)
        elif isinstance(node, ir.Call) and node.args and _computes(node):
            yield from self._operands(node.args[0])

    def _terms(self, node: ir.Expr) -> Iterator[_Variable]:
        if (variable := self._variable(node)) is not None:
            yield variable
        elif isinstance(node, ir.BinOp) and node.op == "+":
            for side in (node.left, node.right):
                if isinstance(side, ir.BinOp) or conventions.LOSS.fits(last_name(side)):
                    yield from self._terms(side)

    def _assign(self, target: ir.Expr, value: ir.Expr) -> None:
        if isinstance(target, ir.Display) and isinstance(value, ir.Display):
            if len(target.items) == len(value.items):
                for one, its in zip(target.items, value.items, strict=True):
                    self._assign(one, its)
                return
        operands, terms = list(self._operands(value)), list(self._terms(value))
        whole = self._variable(value)
        batch = whole.batch if whole else None
        if isinstance(value, ir.Call) and last_name(value.func) == "next":
            batch = self._batch(target, value)
        elif isinstance(value, ir.Call) and self._is_default_of(target):
            if any(keyword.name == "device" for keyword in value.keywords):
                self._on_gpu(target, Sign(value, "its default is given a device"))
        is_loader = batch is None and self._is_loader(value)
        bound = self._bind(target, batch)
        if not isinstance(target, ir.Display):
            for variable in bound:
                variable.same_device, variable.terms = operands, terms
                variable.is_loader = is_loader
        elif isinstance(value, ir.Call) and batch is None:
            for variable in () if conventions.ON_HOST.fits(last_name(value.func)) else bound:
                variable.same_device = bound

    def _is_default_of(self, target: ir.Expr) -> bool:
        """Whether we are under `if target is None:`."""
        test = self._conditions[-1] if self._conditions else None
        is_test = isinstance(test, ir.Compare) and test.ops == ("is",)
        return is_test and dotted_name(getattr(test, "left", None)) == dotted_name(target) != ""

    def _bind(self, target: ir.Expr | None, batch: _Batch | None = None) -> list[_Variable]:
        if isinstance(target, ir.Display | ir.Starred):
            parts = target.items if isinstance(target, ir.Display) else (target.value,)
            return [variable for part in parts for variable in self._bind(part, batch)]
        variable = self._new()
        variable.batch = batch
        if isinstance(target, ir.Name):
            self._names[target.id] = variable
        elif isinstance(target, ir.Attribute | ir.Subscript):
            key, whole = _key_of(target), self._variable(target.value)
            if whole is not None and key is not None:
                whole.parts[key] = variable
            elif whole is not None:  # `outputs[name] = outputs[name].cpu()`
                self._bind(target.value)
        return [variable]

    def _batch(self, target: ir.Expr, source: ir.Expr) -> _Batch | None:
        if not self._is_loader(source):
            return None
        self.batches.append(_Batch(target))
        return self.batches[-1]

    def _is_loader(self, node: ir.Expr) -> bool:
        while isinstance(node, ir.Call) and last_name(node.func) in _WRAPS_ITEMS and node.args:
            node = node.args[0]
        while isinstance(node, ir.Subscript):  # `loaders["train"]`
            node = node.value
        known = self._names.get(node.id) if isinstance(node, ir.Name) else None
        return bool(known and known.is_loader) or conventions.LOADER.fits(last_name(node))

    def _fork(self, test: ir.Expr, *arms: tuple[ir.Node, ...]) -> None:
        self._visit(test)
        self._conditions.append(test)
        before, rebound = self._names, set()
        for arm in arms:
            self._names = before.copy()
            self._visit_all(arm)
            rebound |= {name for name, now in self._names.items() if now is not before.get(name)}
        self._conditions.pop()
        self._names = {name: variable for name, variable in before.items() if name not in rebound}


def _key_of(node: ir.Node) -> str | None:
    if isinstance(node, ir.Subscript):
        key = node.index.value if isinstance(node.index, ir.Constant) else None
        return f"[{key}]" if isinstance(key, str) else None
    return node.attr if isinstance(node, ir.Attribute) else None


def _is_method(node: ir.Call) -> bool:
    return isinstance(node.func, ir.Attribute) and last_name(node.func.value) not in _TORCH


def _asks_type(call: ir.Call) -> bool:
    """`isinstance(x, ...)` and its kin, or a helper such as `is_array(x)`."""
    name = last_name(call.func)
    if len(call.args) == 1 and conventions.is_type_test(name):
        return True
    return name in _ASKS_TYPE and bool(call.args) and not _is_method(call)


def _computes(node: ir.Call) -> bool:
    """Whether it is a torch function whose result is where its first argument is."""
    name = last_name(node.func)
    is_torch = isinstance(node.func, ir.Attribute) and name in {*_KEEPS_DEVICE, "cat", "stack"}
    return is_torch or name == "Variable"


def _makes_tensor(call: ir.Call) -> bool:
    """On the CPU, whatever it is given, which `F.one_hot(labels)` does not."""
    name = last_name(call.func)
    return not _is_method(call) and (name in MAKES_TENSORS or name in _WRAPS_HOST_DATA)


def _matched_in_dtype_only(call: ir.Call) -> ir.Expr | None:
    """The `x` of `torch.zeros(n, dtype=x.dtype)`."""
    if not call.keywords or not _makes_tensor(call):
        return None
    given = {keyword.name: keyword.value for keyword in call.keywords}
    dtype = given.get("dtype")
    is_alone = given.keys().isdisjoint(("device", "generator", None))  # a generator has a device
    return (
        dtype.value
        if is_alone and isinstance(dtype, ir.Attribute) and dtype.attr == "dtype"
        else None
    )


def _cast_to_match(cast: ir.Call, receiver: ir.Expr) -> ir.Expr | None:
    """The `x` of `torch.zeros(n).to(x.dtype)`."""
    is_new = isinstance(receiver, ir.Call) and _makes_tensor(receiver)
    dtype = cast.args[0] if is_new and len(cast.args) == 1 and not cast.keywords else None
    return dtype.value if isinstance(dtype, ir.Attribute) and dtype.attr == "dtype" else None


def _names_device(call: ir.Call) -> bool:
    return conventions.NAMES_DEVICE.fits_any(names_in(*call.args, *call.keywords))


def claims_in(
    units: Iterable[ir.FunctionDef | ir.Source], *, is_imported: bool = False
) -> dict[ir.Node, Claims]:
    """For each use of a value, what is claimed of it. Several functions are a class's methods."""
    readers = [_Reader(unit, is_imported) for unit in units]
    if len(readers) > 1:
        _share(readers)
    given = [variable for reader in readers for variable in reader.parameters.values()]
    for variable in given if is_imported else ():
        given += variable.parts.values()
        variable.uses = [use for use in variable.uses if isinstance(use, ir.Parameter)]
    found = {
        use: variable.claims
        for reader in readers
        for variable in reader.variables
        if variable.claims
        for use in variable.uses
    }
    batches = [batch for reader in readers for batch in reader.batches]
    some_move = next((batch.move for batch in batches if batch.move), None)
    for batch in batches if some_move else ():
        sign = Sign(batch.move or some_move or batch.target, "a loader's batch is moved")
        found[batch.target] = {Claim.ON_HOST: sign}
    return found


def _share(readers: list[_Reader]) -> None:
    """The methods of a class mean one value by `self.x`, and one kind of value by a parameter."""
    alike: dict[tuple[bool, str], list[_Variable]] = {}
    for reader in readers:
        for index, (name, variable) in enumerate(reader.parameters.items()):
            members = variable.parts.items() if index == 0 else ((name, variable),)
            for key, member in members:
                alike.setdefault((index == 0, key), []).append(member)
    for variables in alike.values():
        signs = (v.claims[Claim.ON_GPU] for v in variables if Claim.ON_GPU in v.claims)
        if (sign := next(signs, None)) is not None:
            for variable in variables:
                variable.claim(Claim.ON_GPU, sign)
