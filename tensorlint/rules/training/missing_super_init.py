"""A module's `__init__` does not call `super().__init__()`, or calls it too late.

Until `nn.Module.__init__` has run, assigning a layer or a parameter raises, and so does calling or
moving the module.

```python
class Head(nn.Module):
    def __init__(self):  # expect: TNS707
        self.fc = nn.Linear(4, 2)
```

Call it first:

```python
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)
```

Limits: a class with a metaclass, or with a base that is not in sight, is left alone.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Assigned, Constructed
from tensorlint.facts.lineage import Site
from tensorlint.facts.objects import Class, Function, Instance
from tensorlint.facts.tensor import Tensor
from tensorlint.facts.values import External
from tensorlint.mentions import calls_in, dotted_name, last_name
from tensorlint.rules._core.report import Remedy, Report
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.training._lines import line_before

RULE = Rule("TNS707", "missing-super-init", fixable=True)

_CALL = "super().__init__()"
_KNOWN_BASES = ("torch.nn.", "lightning.", "abc.", "typing.", "builtins.")


@RULE.on(Constructed)
def check(event: Constructed, review: Review) -> Iterator[Report]:
    cls = event.instance.cls
    if cls is None or not event.instance.is_module or cls.members.source is not review.source:
        return
    initialiser = cls.members.find("__init__")
    if not isinstance(initialiser, Function) or not initialiser.node.body:
        return
    source, node = review.source, initialiser.node
    if node.name != "__init__":
        return  # a decorator's wrapper
    if "abstractmethod" in map(last_name, node.decorators):
        return
    call = next((each for each in calls_in(node) if last_name(each.func) == "__init__"), None)
    if call is not None:
        if node.body[0].end <= call.start:
            yield from _too_early(event, node, call.start, review)
    elif not event.initialised and _is_in_sight(cls) and not isinstance(node.body[-1], ir.Raise):
        certain = any(_is_registered(each) for each in _stored(event, node, review))
        called = (dotted_name(each.func) for each in calls_in(*source.body))
        if not certain and f"{cls.node.name}.__init__" in called:
            return  # a mixin, whose heirs call each base in turn
        takes_nothing = cls.mro[1:] and getattr(cls.mro[1], "name", "").endswith("Module")
        splice = line_before(source, node.body[0], _CALL) if takes_nothing else None
        yield Report(
            Site(source, node, None),
            f"`{cls.node.name}` is a module, but never calls `{_CALL}`",
            f"call `{_CALL}` first",
            certain=certain,
            remedy=splice and Remedy(source, f"add `{_CALL}`", (splice,)),
        )


def _too_early(
    event: Constructed, node: ir.FunctionDef, call: int, review: Review
) -> Iterator[Report]:
    cls = event.instance.cls
    for stored in _stored(event, node, review):
        if stored.site.node.start < call and _is_registered(stored) and cls and _is_in_sight(cls):
            message = f"a layer or parameter is assigned before `{_CALL}`"
            yield Report(stored.site, message, f"call `{_CALL}` first", certain=True)
            return


def _stored(event: Constructed, node: ir.FunctionDef, review: Review) -> list[Assigned]:
    return [
        stored
        for stored in review.of(Assigned)
        if stored.holder is event.instance
        and stored.site.source is review.source
        and node.start < stored.site.node.start < node.end
    ]


def _is_registered(stored: Assigned) -> bool:
    value = stored.value
    return (isinstance(value, Instance) and value.is_module) or (
        isinstance(value, Tensor) and value.is_parameter
    )


def _has_own_metaclass(cls: Class) -> bool:
    given = (keyword.value for keyword in cls.node.keywords if keyword.name == "metaclass")
    return any(last_name(node) != "ABCMeta" for node in given)


def _is_in_sight(cls: Class) -> bool:
    return all(
        (isinstance(base, Class) and not _has_own_metaclass(base))
        or (isinstance(base, External) and base.name.startswith(_KNOWN_BASES))
        for base in cls.mro
    )
