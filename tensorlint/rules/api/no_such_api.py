"""A function, method or attribute of torch was removed, or never existed.

Calling one raises, often hours into a run. Assigning to one is worse: `x.require_grad = True` and
`layer.requires_grad = False` only make a new attribute, which torch never reads.

```python
x = torch.randn(3, 3)
x.half_()  # expect: TNS801
x.require_grad = True  # expect: TNS801
values = torch.symeig(x)  # expect: TNS801
layer = nn.Conv2D(3, 8, 3)  # expect: TNS801
```

Use the names that there are:

```python
x = torch.randn(3, 3)
x.requires_grad = True
values = torch.linalg.eigh(x)
layer = nn.Conv2d(3, 8, 3)
```

Limits: `--torch-version` decides what counts as removed. When that release is unknown, or newer
than the linter's tables, only a slip for a known name is reported: any other name may be new. Code
behind a version check, `hasattr` or `try` is left alone, as are private names, and the methods of
what may only resemble a tensor, such as a `TensorDict`.
"""

import re
from collections.abc import Iterator
from functools import cache

from tensorlint import ir
from tensorlint.events import Applied, Assigned, Called, Missed, Referenced
from tensorlint.facts.lineage import OPAQUE, PARAMETER, Site
from tensorlint.facts.objects import Class, Instance
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Unknown, Value
from tensorlint.mentions import (
    calls_in,
    dotted_name,
    last_name,
    mentions_torch,
    names_in,
    targets_in,
)
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors
from tensorlint.rules.api._arguments import method_of_first
from tensorlint.rules.api._changes import REMOVED
from tensorlint.rules.api._guards import is_guarded
from tensorlint.rules.api._names import TENSOR, applies, is_covered, table
from tensorlint.rules.api._spelling import respelled

RULE = Rule("TNS801", "no-such-api", fixable=True)

# Other packages add these to torch when they are imported.
_BACKENDS = frozenset(
    {"npu", "xla", "hpu", "mlu", "musa", "sdaa", "gcu", "supa", "neuron", "tpu", "dml", "maca"}
)
# What NumPy calls it, and what torch does.
_FROM_NUMPY = {
    "torch.array": "tensor",
    "torch.expand_dims": "unsqueeze",
    "torch.power": "pow",
    f"{TENSOR}.astype": "to",
    f"{TENSOR}.copy": "clone",
}
_MISSPELT_FLAG = re.compile(r"(require[sd]?|requries|requirs|reqires)_?grad(s|ient|_)?")
# Nothing but a tensor would be asked for these.
_CASTS_IN_PLACE = frozenset({"half_", "bfloat16_", "float_", "double_", "long_", "cuda_", "cpu_"})
# A `DTensor` is a tensor, and a progress bar is followed as the tensor that it runs over.
_OF_WRAPPERS = re.compile(r"full_tensor|to_local|redistribute|set_(description|postfix)\w*|refresh")
_IS_TENSOR = re.compile(r"(torch\.)?\w*Tensor")
_SHORTEST_SLIP = 5  # letters; short names are all close to one another


@RULE.on(Referenced)
def check_name(event: Referenced, review: Review) -> Iterator[Report]:
    absent = _first_absent(event.name)
    if absent is None or len(absent) <= len(event.imported):  # then the import is at fault
        return
    namespace, _, name = absent.rpartition(".")
    report = _judge(event.site, namespace, name, review)
    if report is None:
        return
    successor = REMOVED[absent].successor if absent in REMOVED else ""
    if not successor and not _removal(absent) and (meant := _meant(namespace, name)):
        successor = f"{namespace}.{meant}"
    splice = respelled(event, successor, review) if successor and absent == event.name else None
    yield report._replace(remedy=splice and Remedy(review.source, f"use `{successor}`", (splice,)))


@RULE.on(Called)
def check_method(event: Called, review: Review) -> Iterator[Report]:
    if not event.name.startswith("?."):
        return
    receiver = event.arguments.get(0)
    is_cast = event.name[2:] in _CASTS_IN_PLACE and mentions_torch(review.source)
    if _is_torch(receiver) or (is_cast and isinstance(receiver, Tensor | Unknown)):
        if (method := method_of_first(event)) is not None:
            for report in _check_member(event, method, review):
                yield report._replace(certain=report.certain and _is_torch(receiver))


@RULE.on(Applied, "qr", "cholesky")
def check_modelled_method(event: Applied, review: Review) -> Iterator[Report]:
    if event.name.startswith(TENSOR) and _is_torch(event.arguments.get(0)):
        if (method := method_of_first(event)) is not None:
            yield from _check_member(event, method, review)


@RULE.on(Missed)
def check_attribute(event: Missed, review: Review) -> Iterator[Report]:
    # Libraries hang attributes of their own on tensors, so only a slip counts.
    node = event.site.node
    if isinstance(node, ir.Attribute) and _is_torch(event.tensor):
        if event.name not in table().namespaces[TENSOR] and _meant(TENSOR, event.name):
            yield from _check_member(event, node, review)


@RULE.on(Assigned)
def check_flag(event: Assigned, review: Review) -> Iterator[Report]:
    node, holder, source = event.site.node, event.holder, event.site.source
    if holder is None or not isinstance(node, ir.Attribute) or "grad" not in node.attr:
        return
    if not _MISSPELT_FLAG.fullmatch(node.attr) or getattr(node.value, "id", "") == "self":
        return
    if isinstance(holder, Instance):
        if holder.is_module and not _reads_flag(holder, node.attr):
            message = f"a module has no `{node.attr}`: this changes none of its parameters"
            yield Report(event.site, message, "call `.requires_grad_(...)` on the module")
    elif isinstance(holder, Tensor | Unknown) and node.attr != "requires_grad":
        splice = Splice(node.end - len(node.attr), node.end, "requires_grad")
        yield Report(
            event.site,
            f"assigning to `{node.attr}` does not change whether a tensor needs grad",
            "assign to `requires_grad`",
            certain=isinstance(holder, Tensor) and holder.kind is Kind.TORCH,
            remedy=Remedy(source, "use `requires_grad`", (splice,)),
        )


def _check_member(
    event: Applied | Called | Missed, node: ir.Attribute, review: Review
) -> Iterator[Report]:
    if event.context.speculative or event.site.source is not review.source:
        return
    report = _judge(event.site, TENSOR, node.attr, review)
    if report is None:
        return
    meant = _meant(TENSOR, node.attr)
    tensor = event.tensor if isinstance(event, Missed) else event.arguments.positional[0]
    if _OF_WRAPPERS.fullmatch(node.attr):
        return
    if _may_be_lookalike(tensor) and (meant is None or node.attr in (meant, meant[:-1])):
        return  # `TensorDict.set` is no slip for `set_`, and a `LinearOperator` still has `solve`
    if _removal(f"{TENSOR}.{node.attr}") or meant == node.attr.rstrip("_"):
        yield report
    elif meant is None or f"{TENSOR}.{node.attr}" in _FROM_NUMPY or hasattr(dict, node.attr):
        # Loose annotations call arrays and dicts tensors, and an attribute may be set elsewhere.
        is_local = isinstance(node.value, ir.Name) or (
            tensor.origin is not None and tensor.origin.site.node is node.value
        )
        if is_local and not _may_be_subclass(tensor):
            yield report
    else:
        splice = Splice(node.end - len(node.attr), node.end, meant)
        yield report._replace(remedy=Remedy(review.source, f"use `{meant}`", (splice,)))


def _judge(site: Site, namespace: str, name: str, review: Review) -> Report | None:
    full = f"{namespace}.{name}"
    since = _removal(full)
    if since:
        if not applies(since, review):
            return None
        hint = REMOVED[full].advice if full in REMOVED else f"see the notes of torch {since}"
        report = Report(site, f"`{full}` is gone since torch {since}", hint, True)
    elif name in table().namespaces[namespace] or name[0] == "_" or _is_of_a_backend(name):
        return None
    else:
        meant = _meant(namespace, name)
        if meant is None and not is_covered(review):
            return None
        hint = f"did you mean `{meant}`?" if meant else "check the name, and `--torch-version`"
        if meant == name.rstrip("_"):
            hint = f"there is no in-place form: assign the result of `{meant}`"
        report = Report(site, f"`{full}` does not exist", hint, bool(meant) and is_covered(review))
    source = review.source
    is_patched = name in review.memo(_patched_names)
    return None if is_patched or is_guarded(source, site.node, name, loosely=True) else report


def _patched_names(review: Review) -> set[str]:
    """The attributes that the file assigns to, on anything."""
    body = review.source.body
    stored = (target.attr for target in targets_in(*body) if isinstance(target, ir.Attribute))
    setting = (call for call in calls_in(*body) if last_name(call.func) == "setattr")
    return {*stored, *names_in(*setting)}


@cache
def _first_absent(name: str) -> str | None:
    """The shortest part of a dotted name that some release lacks."""
    known, *rest = name.split(".")
    for part in rest:
        names, known = table().namespaces.get(known), f"{known}.{part}"
        if _removal(known) or (names is not None and part not in names):
            return known
    return None


def _removal(name: str) -> str:
    if name in REMOVED:
        return REMOVED[name].since
    namespace, _, last = name.rpartition(".")
    return table().namespaces.get(namespace, {}).get(last, "")


@cache
def _meant(namespace: str, name: str) -> str | None:
    """The name that this one is a slip for."""
    names = [known for known, gone in table().namespaces[namespace].items() if not gone]
    if name.endswith("_") and name[:-1] in names:
        return name[:-1]
    plain = name.lower().replace("_", "")
    alike = [known for known in names if known.lower().replace("_", "") == plain]
    if not alike and len(name) >= _SHORTEST_SLIP:
        alike = [known for known in names if _is_one_slip(name, known)]
    return _FROM_NUMPY.get(f"{namespace}.{name}") or min(alike, key=len, default=None)


def _is_one_slip(name: str, known: str) -> bool:
    """One letter dropped, added or changed, or two swapped. `int3` may follow `int4`, though."""
    while name and known and name[0] == known[0]:
        name, known = name[1:], known[1:]
    while name and known and name[-1] == known[-1]:
        name, known = name[:-1], known[:-1]
    is_swap = len(name) == 2 and name == known[::-1]
    return (name + known).isalpha() and (is_swap or max(len(name), len(known)) == 1)


def _is_of_a_backend(name: str) -> bool:
    return not _BACKENDS.isdisjoint(name.split("_"))


def _is_torch(value: Value | None) -> bool:
    return isinstance(value, Tensor) and value.is_torch


def _may_be_subclass(tensor: Value) -> bool:
    """A subclass has methods of its own, and ops pass it on from any input."""
    if isinstance(tensor, Tensor) and tensor.is_parameter:
        return True  # sharding and quantisation swap parameters
    origins = (value.origin for value in ancestors(tensor))
    return any(origin is None or origin.op in (PARAMETER, OPAQUE) for origin in origins)


def _may_be_lookalike(tensor: Value) -> bool:
    """Other classes have a tensor's methods, and pass through `torch.stack` and its kin."""
    for value in ancestors(tensor, lambda origin: origin.op != OPAQUE):
        made = value.origin
        if made is None or made.op == OPAQUE:
            continue
        if made.op == PARAMETER:
            annotation = getattr(made.site.node, "annotation", None)
            if annotation and _IS_TENSOR.fullmatch(dotted_name(annotation)):
                return False
        elif not made.inputs and not {"input", "tensors"} & made.arguments.keys():
            return False  # a factory, or a layer's weights
    return True


def _reads_flag(module: Instance, name: str) -> bool:
    """Whether the module's own class gives the attribute a meaning."""
    classes = [] if module.cls is None else module.cls.mro
    nodes = (node for cls in classes if isinstance(cls, Class) for node in ir.walk(cls.node))
    return any(dotted_name(node) == f"self.{name}" for node in nodes)
