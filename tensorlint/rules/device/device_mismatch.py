"""One op gets a tensor on the CPU and a tensor on an accelerator.

`module.to(device)` moves parameters and buffers only. It leaves behind plain tensor attributes,
layers kept in a Python list, and whatever `forward` creates without `device=`.

```python
class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.randn(x.size(0), 1)  # expect: TNS205
```

Create tensors on the input's device, register constants with `register_buffer`, and keep layers in
an `nn.ModuleList`:

```python
class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.randn(x.size(0), 1, device=x.device)
```

Limits: the mixes that torch allows are not reported (a 0-dim CPU operand, CPU indices, any indices
of a write, `copy_`, sequence lengths), nor are two different GPUs. A module with no caller in sight
is assumed to run on a GPU, and so is a package's helper that is given tensors, which gives a
warning. So does a new tensor without `device=` beside one of unknown device, in a module or a file
that uses a GPU, unless the result is moved. A tensor left on the CPU is reported only where it
first fails, and so is a whole model. A test gets a GPU only by choosing one.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Constructed, Failed, Supposed
from tensorlint.facts.evidence import COPIED_TO_HOST, Basis
from tensorlint.facts.failure import Fault, NeedsHost
from tensorlint.facts.lineage import JOIN, Origin, Site
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Const
from tensorlint.mentions import file_names, names_only_cpu
from tensorlint.rules._core.edits import add_keyword, add_method, dotted_text, operand_node
from tensorlint.rules._core.report import Mistake, Remedy, Report, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule, Shown
from tensorlint.rules._queries.failures import (
    evidence_of,
    failure_report,
    is_chosen_by_device,
    is_placeholder,
)
from tensorlint.rules._queries.lineage import ancestors, chain, is_outside_torch, made_at
from tensorlint.rules._queries.supposed import is_ordinary, is_used_as_it_is
from tensorlint.rules._queries.trails import device_trail, subject

RULE = Rule("TNS205", "device-mismatch", guard=True, fixable=True, unless=Shown.HOST)


@RULE.on(Failed)
def check(event: Failed, review: Review) -> Iterator[Report]:
    if event.failure.fault is not Fault.DEVICE:
        return
    host, remote = sorted(event.failure.operands[:2], key=lambda tensor: tensor.on_accelerator)
    if isinstance(event.failure, NeedsHost):
        yield _not_on_host(event, remote)
        return
    history = _on_cpu(host)
    if remote.device is None or is_placeholder(event, host, ((0,),)):
        return
    if is_chosen_by_device(event, review.source):
        return
    if any(map(_may_be_parameter, history)):
        if event.context.branch is not None or event not in review.of(Failed):
            return  # the flag that made it a parameter, which moves, may be what led here
    made = history[0].origin
    if made and made.name == "torch.Tensor.cpu" and _is_only_copied(remote):
        if not any(map(is_outside_torch, history)):  # NumPy is reason enough for the copy
            return  # the code brings one operand to the CPU because the other is there
    is_weight = any(link.is_parameter for link in history[:2])  # `nn.Parameter` wraps a tensor
    if remote.device.is_hearsay and is_weight and made and made.site.caller:
        return  # `model(x).cpu()` is only caution, where the model is built and left on the CPU
    assumed = remote.device.assumed
    is_a_choice = assumed and assumed.basis in (Basis.NAME, Basis.RECORDED)
    if is_a_choice and _is_from_host_program(made, event, review):
        return
    built = _model_built(made, review)
    # A model that is left behind as a whole is one mistake, at however many layers it fails.
    builder = built[0].site if built else made and made.op == "layer" and made.site.caller
    whole = [Mistake("device", builder)] if builder else []
    verb = "may be" if assumed else "is"
    yield failure_report(
        event,
        host,
        f"{subject(event)} mixes a CPU tensor with one that {verb} on {remote.device}",
        _hint(event, host, history[0].origin),
        evidence=[*evidence_of(event), *host.device_evidence, *remote.device_evidence],
        trail=[*built, *device_trail(host), *device_trail(remote)],
        remedy=_remedy(event, host, remote, history[0].origin),
    )._replace(
        mistake=whole[0] if whole else Mistake("device", made),
        follows_from=[*whole, *(Mistake("device", link.origin) for link in history)],
        operands_from=made_at([_misplaced(history[0], remote)]),
    )


def _is_only_copied(tensor: Tensor) -> bool:
    """Its only sign of a GPU is a `.cpu()` elsewhere, which is often habit."""
    return any(COPIED_TO_HOST in why.claim for why in tensor.device_evidence)


def _is_from_host_program(made: Origin | None, event: Failed, review: Review) -> bool:
    """A file that chooses no GPU hands its tensors to code that has a `device` option."""
    if made is None or event.site.source is review.source:
        return False
    calls = [_call_in(review.source, site) for site in (made.site, event.site)]
    return calls[0] is not calls[1] and review.memo(_chooses_no_gpu)


def _chooses_no_gpu(review: Review) -> bool:
    """It never speaks of devices, or `"cpu"` is the only one that it names."""
    speaks_of_devices = conventions.ASKS_DEVICE.fits_any(file_names(review.source))
    return not speaks_of_devices or names_only_cpu(review.source)


def _call_in(source: ir.Source, site: Site) -> ir.Node:
    while site.source is not source and site.caller is not None:
        site = site.caller
    return site.node


@RULE.on(Supposed)
def check_beside_unplaced(found: Supposed, review: Review) -> Iterator[Report]:
    failure = found.event.failure
    if failure.fault is not Fault.DEVICE or isinstance(failure, NeedsHost):
        return
    host, remote = sorted(failure.operands[:2], key=lambda tensor: tensor.on_accelerator)
    is_guess = remote.is_parameter or (remote.device is not None and remote.device.is_hearsay)
    if is_guess and _is_handed_in(host, found.site):
        return  # a caller that passes a CPU tensor knows where the weights, or the others, are
    placed, first = remote.device and remote.device.assumed, _on_cpu(host)[0]
    is_built = found.context.module is not None and not found.context.module.is_generic
    if first.is_parameter and placed and (placed.basis is Basis.AUTHOR or is_built):
        return  # a layer that is made in sight and not moved says as much as the rest of the file
    if _is_made_without_device(host) and is_ordinary(found, remote, review):
        if is_used_as_it_is(found, review):
            yield from check(found.event, review)


def _is_handed_in(host: Tensor, site: Site) -> bool:
    made = _on_cpu(host)[0].origin
    while made is not None and site.caller is not None:
        site = site.caller
        if site.caller is made.site.caller:
            return True
    return False


def _is_made_without_device(host: Tensor) -> bool:
    """By `torch.zeros(n)` or the like. Data that is loaded, or sent to the CPU, belongs there."""
    first = _on_cpu(host)[0]
    made = first.origin
    if made is None or is_outside_torch(first) or host.device_evidence:
        return False
    if any(keyword.name == "device" for keyword in getattr(made.site.node, "keywords", ())):
        return False  # `device=self.device` is None only until someone chooses one
    asked = made.arguments.get("device")
    return isinstance(asked, Const) and asked.value is None and made.op != "cast"


def _model_built(layer: Origin | None, review: Review) -> list[Step]:
    """The outermost module that the layer was made for, which is where a move belongs."""
    built, outermost = review.memo(_modules_built), None
    site = layer.site if layer is not None and layer.op == "layer" else None
    while site is not None and (site := site.caller) is not None:
        outermost = site if site in built else outermost
    return [Step(outermost, "the model is built here, on the CPU")] if outermost else []


def _modules_built(review: Review) -> set[Site]:
    return {event.site for event in review.of(Constructed) if event.instance.is_module}


def _not_on_host(event: Failed, remote: Tensor) -> Report:
    return failure_report(
        event,
        remote,
        f"{subject(event)} {event.failure.detail}",
        "pass a copy on the CPU, with `.cpu()`",
        evidence=[*evidence_of(event), *remote.device_evidence],
        trail=device_trail(remote),
        remedy=add_method(event.site, operand_node(event, remote), ".cpu()"),
    )


def _misplaced(host: Tensor, remote: Tensor) -> Tensor:
    """A model that is left behind as a whole is the mistake of whoever moved its input."""
    if not host.is_parameter:
        return host
    past = (value for value in ancestors(remote) if isinstance(value, Tensor))
    if any(tensor.is_parameter and tensor.on_accelerator for tensor in past):
        return remote
    return chain(remote, lambda other: other.on_accelerator)[0]


def _on_cpu(host: Tensor) -> list[Tensor]:
    return chain(host, lambda other: other.device is not None and other.device.is_cpu)


def _may_be_parameter(tensor: Tensor) -> bool:
    paths = tensor.origin.inputs if tensor.origin and tensor.origin.op == JOIN else ()
    return any(isinstance(value, Tensor) and value.is_parameter for value in paths)


def _hint(event: Failed, host: Tensor, root: Origin | None) -> str:
    if event.layer is not None and root is not None and root.op == "layer":
        return "move the layer too; layers in a list move with their module only in a `ModuleList`"
    if event.layer is not None and event.args.get("weight") is host:
        return "move the layer, or the weights it was given, to the device"
    return "create it with `device=`, move it with `.to(...)`, or make it a buffer of its module"


def _remedy(event: Failed, host: Tensor, remote: Tensor, root: Origin | None) -> Remedy | None:
    source, node = event.site.source, event.site.node
    other = dotted_text(source, operand_node(event, remote))
    if other is None:
        return None
    made = root.site.node if root is not None and root.site.source is source else None
    is_factory = root is not None and "device" in root.arguments and not root.inputs
    if is_factory and isinstance(made, ir.Call) and node.start <= made.start < node.end:
        if all(keyword.name not in ("device", None) for keyword in made.keywords):
            splice = add_keyword(source, made, f"device={other}.device")
            return Remedy(source, f"add `device={other}.device`", (splice,)) if splice else None
    return add_method(event.site, operand_node(event, host), f".to({other}.device)")
