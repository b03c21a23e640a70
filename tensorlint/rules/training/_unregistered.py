"""Weights that a module uses, and that its `parameters()` does not list."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Assigned, Constructed, Failed
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import calls_in, last_name, names_in
from tensorlint.rules._core.report import Mistake, Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules._queries.nesting import code_around, enclosing
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules._queries.training import lies_within
from tensorlint.rules.training._weights import first_origin, listed_weights, weight_uses

_PARAMETER = "torch.nn.Parameter"
_MOVES = Evidence(Basis.GPU_CHOICE, "the move changes the device")
_REGISTERS = frozenset(
    {"add_module", "register_module", "register_parameter", "setattr", "_modules"}
)
_ONLY_READS = frozenset({"len", "enumerate", "zip", "reversed", "iter", "range", "isinstance"})
_RANDOM = frozenset({"randn", "rand", "normal", "randn_like"})
_LEARNING = ("linear", "conv", "embedding", "lstm", "gru", "rnn", "multi_head", "transformer")
_MOST_STEPS = 8


def changed_parameter(event: Assigned, review: Review) -> Iterator[Report]:
    """`self.w = nn.Parameter(t) * 0.1`, or `self.w = torch.randn(3, requires_grad=True)`."""
    value, module, target = event.value, event.holder, event.site.node
    if not isinstance(value, Tensor) or value.is_parameter or value.grad is not True:
        return
    if not isinstance(module, Instance) or not module.is_module or type(target) is not ir.Attribute:
        return
    if event.context.function is None or event.context.function.node.name != "__init__":
        return
    statement = enclosing(event.site.source, target)[-1]
    code = Site(event.site.source, event.context.function.node, None)
    if not _REGISTERS.isdisjoint(event.context.function.node.mentions):
        code = code._replace(node=statement)
    steps = [
        step
        for step in ancestors(value, lambda origin: lies_within(origin.site, code))
        if step.origin is not None
        and step.origin.site.caller is event.site.caller
        and lies_within(step.origin.site, code)
    ][:_MOST_STEPS]
    made = next((step for step in steps if step.origin and step.origin.name == _PARAMETER), None)
    name = f"`self.{target.attr}`"
    if isinstance(made, Tensor) and made.origin is not None and value.origin is not None:
        doubts = doubts_of_copy(made, value, steps[: steps.index(made)])
        is_kept = any(e.holder and made in values_in(e.value) for e in review.of(Assigned))
        if doubts is not None and not is_kept and not _is_rewrapped(target, event):
            yield Report(
                event.site,
                f"{name} is no parameter, and never trains: {spelling(value.origin.site)} makes a "
                "new tensor of the `nn.Parameter`",
                "apply that to the data, inside `nn.Parameter(...)`",
                True,
                trail=[Step(made.origin.site, "the parameter is made here")],
                remedy=_moved_inside(made.origin.site, statement),
                evidence=doubts,
                mistake=Mistake("grad", value.origin),
            )
    elif _is_random_leaf(steps) and module.cls is not None:
        is_used = value.origin is not None and review.users(value.origin)
        if (
            is_used
            and not _escapes(target.attr, module.cls, review)
            and not _is_rewrapped(target, event)
        ):
            if value.first_version not in review.memo(listed_weights):
                yield Report(
                    event.site,
                    f"{name} requires grad but is no parameter, so it never trains",
                    "wrap it in `nn.Parameter`",
                    mistake=Mistake("grad", value.origin),
                )


def doubts_of_copy(made: Tensor, value: Tensor, steps: list[Value]) -> list[Evidence] | None:
    """None if it may be the parameter itself: a cast that changes nothing returns that."""
    origins = [step.origin for step in steps if step.origin is not None]
    ops = {origin.op for origin in origins}
    if not ops <= {"cast", "contiguous"} and not any(op.startswith("<") for op in ops):
        return []
    if made.dtype and value.dtype and made.dtype is not value.dtype:
        return []
    if value.on_accelerator and made.device is not None and made.device.is_cpu:
        return value.device_evidence
    is_moved = any("device" in names_in(origin.site.node) for origin in origins)
    return (
        [_MOVES]
        if is_moved and value.device is None and made.device and made.device.is_cpu
        else None
    )


def _is_rewrapped(target: ir.Attribute, event: Assigned) -> bool:
    """`self.w = nn.Parameter(self.w)` further down."""
    assignments = (node for node in code_around(event) if isinstance(node, ir.Assign))
    return any(
        type(other) is ir.Attribute and other.attr == target.attr and other.start > target.end
        for node in assignments
        for other in node.targets
    )


def _is_random_leaf(steps: list[Value]) -> bool:
    """Zeros that require grad are mostly a recurrent state, which is not meant to train."""
    leaf = next(
        (step for step in steps if isinstance(step, Tensor) and step.leaf and step.grad), None
    )
    if leaf is None or leaf.origin is None:
        return False
    data = leaf.origin.arguments.get("input") if leaf.origin.op == "leaf" else leaf
    return data is not None and any(v.origin and v.origin.op in _RANDOM for v in ancestors(data))


def _moved_inside(parameter: Site, statement: ir.Node) -> Remedy | None:
    """`nn.Parameter(t).to(d)` becomes `nn.Parameter(t.to(d))`."""
    source, call, whole = parameter.source, parameter.node, getattr(statement, "value", None)
    if (
        not isinstance(call, ir.Call)
        or len(call.args) != 1
        or whole is None
        or whole.start != call.start
    ):
        return None
    data, rest = call.args[0], source.text[call.end : whole.end]
    if not isinstance(data, ir.Call | ir.Name) or "\n" in rest:
        return None
    splices = Splice(data.end, data.end, rest), Splice(call.end, whole.end, "")
    return Remedy(source, "move it inside `nn.Parameter(...)`", splices)


def plain_containers(event: Constructed, review: Review) -> Iterator[Report]:
    cls, reported = event.instance.cls, set()
    uses = review.memo(weight_uses) if event.unregistered else {}
    for name, weight in event.unregistered:
        use = next((op for op in uses.get(weight.first_version, ()) if op.modes.grad), None)
        made, store = first_origin(weight), _store(event, name, review)
        if name in reported or cls is None or use is None or made is None or store is None:
            continue
        is_own = lies_within(made.site, event.site) or event.instance.is_generic
        if not is_own or weight.first_version in review.memo(listed_weights):
            continue
        if use.context.module is None or _is_hidden(store) or _escapes(name, cls, review):
            continue
        reported.add(name)
        container = "ModuleList` or `nn.ModuleDict" if made.op == "layer" else "ParameterList"
        yield Report(
            store.site,
            f"`self.{name}` is a plain container, so the weights in it are not among the module's "
            "parameters, and never train",
            f"use `nn.{container}`",
            trail=[Step(made.site, "these weights are made here"), Step(use.site, "and used here")],
            mistake=Mistake("device", made),
        )


def _store(event: Constructed, name: str, review: Review) -> Assigned | None:
    own = (store for store in review.of(Assigned) if store.holder is event.instance)
    return next((store for store in own if last_name(store.site.node) == name), None)


def _is_hidden(store: Assigned) -> bool:
    """`self.teacher = [teacher]` is how a module is kept out of `parameters()` on purpose."""
    value = getattr(enclosing(store.site.source, store.site.node)[-1], "value", None)
    return isinstance(value, ir.Display) and len(value.items) == 1


def _escapes(name: str, cls: Class, review: Review) -> bool:
    """Whether the code may register what the attribute holds, or give it to an optimizer."""
    code = [entry.node for entry in cls.mro if isinstance(entry, Class)]
    methods = [node for root in code for node in root.body if isinstance(node, ir.FunctionDef)]
    for method in methods:
        if method.name in ("parameters", "named_parameters"):
            return True
        if name not in method.mentions and name not in method.stored_attributes:
            continue
        if not _REGISTERS.isdisjoint(method.mentions):
            return True
        if "forward" in method.name:
            continue
        if "parameters" in method.mentions or "optim" in method.mentions:
            return True
        if any(_hands_on(node, name) for node in ir.walk(method)):
            return True
    builders = (call for call in calls_in(*review.source.body) if "optim" in names_in(call.func))
    return any(name in names_in(*call.args, *call.keywords) for call in builders)


def _hands_on(node: ir.Node, name: str) -> bool:
    given: tuple[ir.Node | None, ...] = ()
    if isinstance(node, ir.Call) and last_name(node.func) not in _ONLY_READS:
        is_init = "init" in names_in(node.func)
        given = () if is_init else (*node.args, *(keyword.value for keyword in node.keywords))
    elif isinstance(node, ir.Return | ir.Starred | ir.Yield):
        given = (node.value,)
    elif isinstance(node, ir.Display):
        given = node.items
    return any(isinstance(each, ir.Attribute) and each.attr == name for each in given)


def made_in_forward(event: Applied | Failed, review: Review) -> Iterator[Report]:
    """`nn.Linear(n, 10)(x)` in `forward` has new random weights in every call."""
    function, layer = event.context.function, event.layer
    if layer is None or function is None or function.node.name != "forward" or not event.modes.grad:
        return
    weights = (
        v for v in event.args.values() if isinstance(v, Tensor) and v.is_parameter and v.grad
    )
    weight = next(weights, None) if event.key.startswith(_LEARNING) else None
    made = first_origin(weight) if weight else None
    if made is None or made.op != "layer" or made.site.source is not function.scope.source:
        return
    if not function.node.start < made.site.node.start < function.node.end:
        return
    # Fixed filters and lazily built layers are made here too.
    if not {"weight", "load_state_dict", "from_pretrained", *_REGISTERS}.isdisjoint(
        (*function.node.mentions, *function.node.stored_attributes)
    ):
        return
    around = enclosing(made.site.source, made.site.node)
    statement = next(node for node in reversed(around) if isinstance(node, ir.Stmt))
    is_stored = any(type(target) is not ir.Name for target in getattr(statement, "targets", ()))
    if is_stored and any(isinstance(node, ir.If | ir.Try) for node in around):
        return
    yield Report(
        made.site,
        f"this {layer.class_name} is made anew in each call, with random weights that never train",
        "make it in `__init__`",
        mistake=Mistake("device", made),
    )
