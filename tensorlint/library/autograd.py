"""Custom `autograd.Function`s, `autograd.grad` and activation checkpointing."""

from __future__ import annotations

from tensorlint.events import Failed
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.dtypes import BOOL
from tensorlint.facts.evidence import PROVED, usually
from tensorlint.facts.failure import Failure
from tensorlint.facts.lineage import FUNCTION, Cut, Origin, Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import FALSE, NONE, Seq, Unknown, Value, current, tuple_of
from tensorlint.library.classes import AUTOGRAD_FUNCTION
from tensorlint.library.machine import Machine, first, methods, models
from tensorlint.library.numbers import truth
from tensorlint.library.rows import contents, traced_values, unknown_result
from tensorlint.ops.call import as_tensor
from tensorlint.ops.facets import devices


@methods(AUTOGRAD_FUNCTION, "apply")
def _apply(vm: Machine, arguments: Arguments, site: Site) -> Value:
    cls, given = first(arguments), arguments.without_first()
    cls = cls.cls or cls if isinstance(cls, Instance) else cls
    forward = cls.member("forward") if isinstance(cls, Class) else None
    if not isinstance(forward, Function) or not isinstance(cls, Class):
        return unknown_result("a function whose code is not in sight", given.values(), site)
    takes_context = cls.member("setup_context") is None
    modes = vm.modes
    vm.modes = modes._replace(grad=False)
    result = vm.call(forward, given.with_first(Instance(None)) if takes_context else given, site)
    vm.modes = modes
    inputs = traced_values(given.values())
    if isinstance(result, Seq) and result.items is not None:
        # Which of several results are marked non-differentiable is not followed.
        return tuple_of(
            *(_attached(vm, current(item), inputs, site, False) for item in result.items)
        )
    return _attached(
        vm, result, inputs, site, "mark_non_differentiable" not in forward.node.mentions
    )


def _attached(
    vm: Machine, result: Value, inputs: tuple[Value, ...], site: Site, sure: bool
) -> Value:
    """The result as autograd hands it out: linked to the inputs, however it was computed."""
    inner = as_tensor(result)
    if inner is None or inner.kind not in (Kind.TORCH, Kind.MAYBE):
        return result
    needs = {value.grad if isinstance(value, Tensor) else None for value in inputs}
    grad = True if True in needs and sure else False if needs == {False} else None
    cut = None
    if inner.dtype is not None and not inner.dtype.carries_grad:
        grad, cut = False, Cut.COMPARISON if inner.dtype is BOOL else Cut.INTEGER_CAST
    elif vm.modes.grad is not True:
        grad, cut = vm.modes.grad, Cut.NO_GRAD if vm.modes.grad is False else None
    origin = Origin(FUNCTION, f"{AUTOGRAD_FUNCTION}.apply", site, inputs, {"input": inner}, cut)
    return inner.but(kind=Kind.TORCH, grad=grad, leaf=None, base=None, origin=origin)


@models("torch.autograd.grad")
def _grad(vm: Machine, arguments: Arguments, site: Site) -> Value:
    outputs, inputs = first(arguments, "outputs"), first(arguments.without_first(), "inputs")
    _check_seed(vm, outputs, arguments, site)
    keeps_graph = truth(arguments.get(4, "create_graph") or FALSE)
    cut = Cut.FIRST_ORDER if keeps_graph is False and not arguments.more_keywords else None
    origin = Origin("grad", "torch.autograd.grad", site, traced_values([outputs]), {}, cut)
    # The gradient of a linear function is constant, so `create_graph` only suggests grad.
    curved = usually(Assumed.GRAD, "the function is not linear").at(site)

    def gradient(of: Value) -> Value:
        tensor = as_tensor(current(of))
        if tensor is None:
            return Unknown("a gradient")
        grad = keeps_graph
        result = Tensor(Kind.TORCH, tensor.dtype, tensor.device, grad, tensor.shape)
        result.assumed, result.origin = tensor.assumed | (curved if grad else PROVED), origin
        return result

    if isinstance(inputs, Tensor):
        return tuple_of(gradient(inputs))
    if isinstance(inputs, Seq) and inputs.items is not None:
        return tuple_of(*map(gradient, inputs.items))
    return Seq("tuple", None, gradient(next(iter(contents(inputs)), Unknown("a tensor"))))


def _check_seed(vm: Machine, outputs: Value, arguments: Arguments, site: Site) -> None:
    """Autograd moves a 0-dim `grad_outputs` to its output's device, and rejects any other."""
    seeds = arguments.get(2, "grad_outputs") or NONE
    output, seed = (as_tensor(current((contents(v) or [v])[0])) for v in (outputs, seeds))
    try:
        if output is not None and output.on_accelerator:
            devices.common("add", (output, seed))
    except Failure as failure:
        head = site, vm.context, vm.modes, "grad", "torch.autograd.grad"
        given = {"outputs": outputs, "grad_outputs": seeds}
        lost = Unknown("`grad` fails")
        vm.events.append(Failed(*head, given, arguments, failure.with_traceback(None), lost, None))


@models("torch.utils.checkpoint.checkpoint")
def _checkpoint(vm: Machine, arguments: Arguments, site: Site) -> Value:
    own = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug")
    keywords = {name: value for name, value in arguments.keywords.items() if name not in own}
    return vm.call(first(arguments), arguments.without_first()._replace(keywords=keywords), site)
