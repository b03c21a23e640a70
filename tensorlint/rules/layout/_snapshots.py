"""A `state_dict()` that is kept as if it were a copy, while its weights go on training."""

from tensorlint import conventions, ir
from tensorlint.events import Called
from tensorlint.facts.lineage import Site
from tensorlint.mentions import calls_in, dotted_name, last_name, targets_in
from tensorlint.rules._core.review import Review
from tensorlint.rules._queries.nesting import enclosing
from tensorlint.rules._queries.training import stepped

_MOVES = frozenset({"to", "cuda", "cpu", "half", "float", "double"})  # these replace the memory


def late_reader(taken: Called, review: Review) -> Site | None:
    """Where the snapshot is read after more training."""
    model = dotted_name(getattr(getattr(taken.site.node, "func", None), "value", None))
    around = enclosing(taken.site.source, taken.site.node)
    kept_in = _kept_in(taken.site.node, around)
    if not model or not kept_in or conventions.OPTIMIZER.fits(model):
        return None
    reader = _reader_of_best(model, kept_in, taken.site, around)
    return taken.site._replace(node=reader) if reader else _reset(taken, review)


def _kept_in(call: ir.Node, around: list[ir.Node]) -> str:
    """The `best` of `best = model.state_dict()`. A dict's `.copy()` copies no tensor."""
    statement = next((node for node in reversed(around) if isinstance(node, ir.Stmt)), None)
    if not isinstance(statement, ir.Assign):
        return ""
    value = statement.value
    if isinstance(value, ir.Call) and last_name(value.func) == "copy":
        value = getattr(value.func, "value", None)
    return dotted_name(statement.targets[0]) if value is call else ""


def _reader_of_best(model: str, kept_in: str, site: Site, around: list[ir.Node]) -> ir.Node | None:
    """For one that is taken only in the epochs that beat the others."""
    scope = max((at for at, node in enumerate(around) if type(node) is ir.FunctionDef), default=0)
    loop = next((node for node in around[scope:][::-1] if type(node) in (ir.For, ir.While)), None)
    choices = [n for n in around[scope:] if type(n) is ir.If and (not loop or _holds(loop, n))]
    if not choices or not conventions.BEST.fits(kept_in):
        return None
    if loop is not None and not _goes_on_training(model, loop):
        return None
    if kept_in.startswith("self."):  # without a loop, the method is called after each epoch
        owner = [node for node in around if isinstance(node, ir.ClassDef)][-1:]
        reads = _reads(kept_in, *owner)
        return next((node for node in reads if not _holds(loop or around[scope], node)), None)
    if loop is None:
        return None
    code = (around[scope],) if type(around[scope]) is ir.FunctionDef else site.source.body
    restores = (call for call in calls_in(loop) if last_name(call.func) == "load_state_dict")
    at_once = set(_reads(kept_in, *choices[-1].body))
    late = [node for node in _reads(kept_in, *restores) if node not in at_once]
    late += (node for node in _reads(kept_in, *code) if node.start >= loop.end)
    return late[0] if late else None


def _goes_on_training(model: str, loop: ir.Node) -> bool:
    """The same model, in the same memory. Each fold of a cross-validation has a new one."""
    if any(dotted_name(target) == model for target in targets_in(loop)):
        return False
    called = [call.func for call in calls_in(loop)]
    own = {last_name(func) for func in called if dotted_name(func).rpartition(".")[0] == model}
    return _MOVES.isdisjoint(own) and conventions.TAKES_STEPS.fits_any(map(last_name, called))


def _reads(name: str, *roots: ir.Node) -> list[ir.Node]:
    written = set(targets_in(*roots))
    named = (node for root in roots for node in ir.walk(root) if dotted_name(node) == name)
    return [node for node in named if node not in written]


def _holds(outer: ir.Node, node: ir.Node) -> bool:
    return outer.start <= node.start < outer.end


def _reset(taken: Called, review: Review) -> Site | None:
    """A `load_state_dict` that should undo the steps since, but copies each weight to itself."""
    model, has_trained = taken.arguments.get(0), False
    for event in review.after(taken):
        has_trained = has_trained or stepped(event) is not None
        if isinstance(event, Called) and event.arguments.get(0) is model:
            method = event.name.rpartition(".")[2]
            if method in _MOVES:
                return None
            if method == "load_state_dict" and event.arguments.get(1) is taken.result:
                if has_trained:
                    return event.site
    return None
