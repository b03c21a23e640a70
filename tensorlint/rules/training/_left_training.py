"""What shows that a model is in training mode when it is called."""

import re

from tensorlint import conventions
from tensorlint.events import Applied, Assigned, Backward, Called, encloses
from tensorlint.facts.lineage import UNKNOWN_MODEL
from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import Value
from tensorlint.mentions import calls_in, file_names, last_name
from tensorlint.rules._core.report import Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.training import TRAIN, is_handed

_EVAL = "torch.nn.Module.eval"
_LOAD = "torch.nn.Module.load_state_dict"
_LOADED = "loading weights leaves a new model in training mode"
_BUILDERS = ("torchvision.models.", "timm.")
_WITH_MODES = re.compile(
    "resne|densenet|efficientnet|mobilenet|mnasnet|shufflenet|regnet|inception|googlenet"
    "|vgg|alexnet|squeezenet"
)


def left_in_training(
    call: Called, module: Instance, layer: Applied | None, review: Review
) -> Step | None:
    """The step that left the module in training mode, unless that may be undone or be meant."""
    is_set = layer is not None and getattr(layer.args["training"], "value", None) is True
    used: Step | None = None
    for event in review.before(call):
        if isinstance(event, Backward):
            used = used or Step(event.site, "the model is trained here")
        if not isinstance(event, Called):
            continue
        receiver, method = event.arguments.get(0), event.name.rpartition(".")[2]
        if event.name == TRAIN and receiver is module and len(event.arguments.values()) == 1:
            if encloses(event.context.branch, call.context.branch):
                # With no training since, it was switched on for this very call.
                return used and Step(event.site, "training mode is switched on here")
        elif event.name in (TRAIN, _EVAL):
            # Had a sure `eval()` been of this model or of one that holds it, no layer would be on.
            is_sure = event.name == _EVAL and encloses(event.context.branch, call.context.branch)
            is_seen = layer is not None and getattr(receiver, "library", "") != UNKNOWN_MODEL
            is_other = receiver is not module and (is_set or (is_sure and is_seen))
            if not is_other or getattr(receiver, "part_of", None) is not None:
                return None
        elif _loads(event, module):
            used = used or Step(event.site, _LOADED)
        elif event.context.module is None and _may_set_mode(event, method, module):
            return None
    if module.is_generic or (layer is None and module not in review.memo(_ready_made)):
        return None
    if call.context.entry is None or _is_built_in_run(module, call, review):
        return used
    return _loaded_by_holder(module, call, review)


def only_infers(module: Instance, call: Called, review: Review) -> bool:
    """Whether the model was given trained weights, by code that trains nothing."""
    if any(each.context.entry is call.context.entry for each in review.of(Backward)):
        return False
    if call.modes.grad is not False and conventions.TRAINS.fits_any(file_names(review.source)):
        return False
    return call.site.source is review.source and module in review.memo(_loaded)


def _loaded(review: Review) -> dict[Value, Called]:
    loads = {event.arguments.get(0): event for event in review.keyed(Called, (_LOAD,))}
    built = {m: event for m, event in review.memo(_ready_made).items() if _loads(event, m)}
    return {module: event for module, event in (built | loads).items() if module is not None}


def _loads(event: Called, module: Value) -> bool:
    if event.name == _LOAD:
        return event.arguments.get(0) is module
    if event.result is not module or not event.name.startswith(_BUILDERS):
        return False
    asked = event.arguments.keywords.get("pretrained") or event.arguments.keywords.get("weights")
    return asked is not None and bool(getattr(asked, "value", True))


def _ready_made(review: Review) -> dict[Value, Called]:
    """Those that have batch norm or dropout, which vision transformers by default do not."""
    built = (e for e in review.of(Called) if e.modelled and e.name.startswith(_BUILDERS))
    named = ((e, getattr(e.arguments.get(0, "model_name"), "value", "")) for e in built)
    return {e.result: e for e, name in named if _WITH_MODES.search(f"{e.name} {name}")}


def _loaded_by_holder(module: Instance, call: Called, review: Review) -> Step | None:
    """An object that loads its model in `__init__`, and in none of its methods sets the mode."""
    load, method = review.memo(_loaded).get(module), call.context.entry
    if load is None or method is None or method.owner is None or method.owner.unseen_bases:
        return None
    code = (base.node for base in method.owner.mro if isinstance(base, Class))
    if conventions.SETS_MODE.fits_any(last_name(each.func) for each in calls_in(*code)):
        return None
    run = (*review.before(load), *review.after(load))
    if any(isinstance(e, Called) and (e.name == _EVAL or is_handed(e, module)) for e in run):
        return None
    return Step(load.site, _LOADED)


def _may_set_mode(event: Called, method: str, module: Instance) -> bool:
    if event.modelled:
        return method == "apply"
    if conventions.KEEPS_MODE.fits(method):
        return False
    receiver, *given = event.arguments.values() or [module]
    if event.name.startswith("?.") and any(isinstance(value, Tensor) for value in given):
        if receiver is module or not is_handed(event, module):
            return False  # a layer of the model, or a metric
    return is_handed(event, module) or conventions.SETS_MODE.fits(method)


def _is_built_in_run(module: Instance, call: Called, review: Review) -> bool:
    """What a method or function finds ready-made, another one may have put in evaluation mode."""
    stores = (event for event in review.of(Assigned) if event.value is module)
    first = next(stores, None)
    return first is not None and first.context.entry is call.context.entry
