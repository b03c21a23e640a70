"""A function, class or method is deprecated in the torch that the code is checked for.

torch no longer maintains it, and a later release may remove it. Most of these warn at run time.

```python
with torch.cuda.amp.autocast():  # expect: TNS802
    layer = nn.utils.weight_norm(nn.Linear(4, 4))  # expect: TNS802
size = torch.zeros(3).storage().nbytes()  # expect: TNS802
```

The finding names the successor. The fix applies it where it takes the same arguments; it is unsafe
because older releases may lack it.

```python
with torch.amp.autocast("cuda"):
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
size = torch.zeros(3).untyped_storage().nbytes()
```

Limits: `--torch-version` decides what is deprecated. Uses are reported, not imports. Code behind a
version check, `hasattr` or `try` is left alone, and so are deprecated arguments. `torch.norm` works
without a warning, so it is reported only when this rule is selected by its code, its name, `TNS8`
or `ALL`.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Called, Referenced
from tensorlint.facts.lineage import Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.rules._core.edits import after_opening
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.api._arguments import keyword, method_of_first
from tensorlint.rules.api._changes import DEPRECATED, REMOVED
from tensorlint.rules.api._guards import is_guarded
from tensorlint.rules.api._names import TENSOR, applies
from tensorlint.rules.api._spelling import public_name, respelled

RULE = Rule("TNS802", "deprecated-api", fixable=True, has_extras=True)

_WORKS_SILENTLY = frozenset({"torch.norm"})

_METHODS = [name.rpartition(".")[2] for name in DEPRECATED if name.startswith(TENSOR)]


@RULE.on(Referenced)
def check_name(event: Referenced, review: Review) -> Iterator[Report]:
    name = public_name(event.name)
    if name in DEPRECATED and event.imported:
        for report in _judge(event.site, name, review):
            yield report._replace(remedy=_remedy(event, name, review))


@RULE.on(Called, *(f"?.{method}" for method in _METHODS))
@RULE.on(Applied, *_METHODS)
def check_method(event: Applied | Called, review: Review) -> Iterator[Report]:
    receiver, method = event.arguments.get(0), event.name.rpartition(".")[2]
    if isinstance(receiver, Tensor) and receiver.kind is Kind.TORCH:
        if method_of_first(event) is not None and event.site.source is review.source:
            yield from _judge(event.site, f"{TENSOR}.{method}", review)


def _judge(site: Site, name: str, review: Review) -> Iterator[Report]:
    change = DEPRECATED[name]
    is_gone = name in REMOVED and applies(REMOVED[name].since, review)
    if applies(change.since, review) and not is_gone:
        if not is_guarded(review.source, site.node, name.rpartition(".")[2]):
            message = f"`{name}` is deprecated since torch {change.since}"
            yield Report(site, message, change.advice, is_extra=name in _WORKS_SILENTLY)


def _remedy(event: Referenced, name: str, review: Review) -> Remedy | None:
    change, call = DEPRECATED[name], event.call
    rename = respelled(event, change.successor, review) if change.successor else None
    if rename is None or call is None:
        return None
    splices = [rename]
    if name == "torch.cholesky" and len(call.args) > 1:  # `upper` is keyword-only now
        return None
    if name == "torch.nn.Container" and call.keywords:  # `Module` takes no children
        return None
    if name.endswith(".functional_call") and keyword(call, "parameters_and_buffers"):  # renamed
        return None
    if change.device:
        given = sorted((*call.args, *call.keywords), key=lambda node: node.start)
        # The old autocast begins with `enabled`, the new one with `dtype`.
        is_autocast = name.endswith(".autocast")
        if is_autocast and (len(call.args) > 1 or any(type(a) is ir.Starred for a in call.args)):
            return None
        opening = after_opening(review.source, call)
        added = (
            f'"{change.device}"' + ", " * bool(given) + "enabled=" * (is_autocast * len(call.args))
        )
        if given and review.source.text[opening : given[0].start].isspace():
            opening = given[0].start
        splices.append(Splice(opening, opening, added))
    return Remedy(review.source, f"use `{change.successor}`", tuple(splices))
