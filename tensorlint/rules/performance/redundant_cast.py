"""A tensor is cast to the dtype that it already has.

The call copies nothing, but it costs a trip through torch's dispatcher, and tells the reader that
the dtype was something else.

```python
positions = torch.arange(10).long()  # expect: TNS902
```

Drop it:

```python
positions = torch.arange(10)
```

Limits: the dtype must be settled inside the same function, and by no op that autocast changes. A
cast of an argument or of a layer's output is a fair precaution.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied
from tensorlint.facts.lineage import JOIN
from tensorlint.facts.tensor import Assumed, Tensor
from tensorlint.mentions import dotted_name
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import REARRANGING, producer
from tensorlint.rules._queries.trails import dtype_trail
from tensorlint.rules.performance._casts import Conversion, conversion

RULE = Rule("TNS902", "redundant-cast", opt_in=True, fixable=True)

_KEEPS_DTYPE = REARRANGING - {"cat", "stack", "from_numpy", "numpy", JOIN}
_ALWAYS_ONE_DTYPE = frozenset(
    {"argmax", "argmin", "argsort", "nonzero", "eq", "ne", "lt", "le", "gt", "ge"}
)
_FACTORIES = frozenset({"zeros", "ones", "empty", "eye", "rand", "randn", "randint", "randperm"})


@RULE.on(Applied, "cast")
def check(event: Applied, review: Review) -> Iterator[Report]:
    cast = conversion(event)
    if cast is None or cast.changes != "dtype" or not cast.target.startswith("torch."):
        return
    tensor, source = cast.input, event.site.source
    if not isinstance(event.result, Tensor) or tensor.dtype is not event.result.dtype:
        return
    if (
        tensor.dtype is None
        or tensor.assumed & Assumed.DTYPE
        or not _is_settled(cast, event, review)
    ):
        return
    dot = source.text.rindex(".", cast.receiver.end, cast.call.func.end)
    splice = Splice(dot, cast.call.end, "")
    yield Report(
        event.site,
        f"the tensor is already {tensor.dtype}",
        "drop the cast",
        label=repr(tensor),
        trail=dtype_trail(tensor),
        remedy=None if source.text[dot - 1].isspace() else Remedy(source, "drop it", (splice,)),
    )


def _is_settled(cast: Conversion, event: Applied, review: Review) -> bool:
    origin = producer(cast.input, _KEEPS_DTYPE)
    made = review.event_of(origin) if origin else None
    if made is None or made.site.caller is not event.site.caller:
        return False
    if (
        made.context.function is not event.context.function
        or made.context.loops != event.context.loops
    ):
        return False
    if made.key in _ALWAYS_ONE_DTYPE:
        return True
    if (earlier := conversion(made)) is not None:
        return earlier.changes == "dtype" and earlier.target.startswith("torch.")
    call = made.site.node
    if not isinstance(call, ir.Call) or not made.name.startswith("torch."):
        return False
    for given in call.keywords:
        if given.name == "dtype":
            return dotted_name(given.value).startswith("torch.")
    name = made.name.removeprefix("torch.")
    is_literal = all(isinstance(argument, ir.Constant) for argument in call.args)
    # A library's caller may have changed the default dtype; a script's has not.
    follows_default = cast.input.dtype is made.modes.default_dtype and made.context.entry
    return (name in _FACTORIES or (name == "arange" and is_literal)) and not follows_default
