"""`log1p`, `expm1` or `logsumexp` is written out, which loses precision or overflows.

In float32, `log(1 + x)` and `exp(x) - 1` are 0 for `x = 1e-8`, and `log(sum(exp(x)))` is infinite
once any `x` passes 89.

```python
x = torch.rand(8, 4)
a = torch.log(1 + x)  # expect: TNS805
b = x.exp() - 1  # expect: TNS805
c = x.exp().sum(dim=1).log()  # expect: TNS805
```

Use the function that torch has for each:

```python
x = torch.rand(8, 4)
a = torch.log1p(x)
b = x.expm1()
c = torch.logsumexp(x, dim=1)
```

Limits: a sum whose maximum was subtracted first cannot overflow, and is left alone.
"""

from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Applied, Referenced
from tensorlint.facts.lineage import JOIN, Origin, Site
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import Value
from tensorlint.rules._core.edits import rename_method
from tensorlint.rules._core.report import Remedy, Report, Splice, Step
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors, producer
from tensorlint.rules._queries.nesting import enclosing

RULE = Rule("TNS805", "unstable-formula", fixable=True)

_MAXIMA = frozenset({"max", "amax", "maximum", "logsumexp", "log_softmax"})
_SHIFTING = frozenset(
    {
        "sub",
        "add",
        "getitem",
        "detach",
        "unsqueeze",
        "expand",
        "view",
        "cast",
        "masked_fill",
        "where",
        JOIN,
    }
)


@RULE.on(Referenced, "torch.log", "torch.exp")
def check_function(event: Referenced, review: Review) -> Iterator[Report]:
    call = event.call
    if call is not None and len(call.args) == 1 and not call.keywords:
        if event.name == "torch.log":
            yield from _log1p(event.site, call, call.args[0])
        else:
            yield from _expm1(event.site, call)


@RULE.on(Applied, "log", "exp")
def check_method(event: Applied, review: Review) -> Iterator[Report]:
    call, operand = event.site.node, event.args.get("input")
    if not isinstance(call, ir.Call) or not isinstance(call.func, ir.Attribute) or call.args:
        return
    if _is_torch(operand) and event.site.source is review.source:
        if call.func.attr == "log":
            yield from _log1p(event.site, call, call.func.value)
        elif call.func.attr == "exp":
            yield from _expm1(event.site, call)


@RULE.on(Applied, "log")
def check_log_sum_exp(event: Applied, review: Review) -> Iterator[Report]:
    total = event.args.get("input")
    if (
        not isinstance(total, Tensor)
        or not _is_torch(total)
        or event.site.source is not review.source
    ):
        return
    summed = _made_by(total, "sum")
    raised = summed and _made_by(summed.inputs[0], "exp")
    if raised is None:
        return
    exponent = raised.inputs[0]
    shifts = ancestors(exponent, lambda origin: origin.op in _SHIFTING)
    if not any(value.origin and value.origin.op in _MAXIMA for value in shifts):
        yield Report(
            event.site,
            "`log(sum(exp(x)))` overflows for large `x`",
            "use `torch.logsumexp(x, dim)`",
            trail=[Step(raised.site, "`exp` may overflow here")],
        )


def _log1p(site: Site, call: ir.Call, operand: ir.Expr) -> Iterator[Report]:
    if not isinstance(operand, ir.BinOp) or operand.op != "+":
        return
    left, right = operand.left, operand.right
    if _is_one(left):
        plus = site.source.text.index("+", left.end) + 1
        gap = site.source.text[plus : right.start]
        dropped = Splice(operand.start, plus + len(gap) - len(gap.lstrip(" ")), "")
    elif _is_one(right):
        plus = site.source.text.rindex("+", left.end, right.start)
        dropped = Splice(len(site.source.text[:plus].rstrip(" ")), operand.end, "")
    else:
        return
    yield Report(
        site,
        "`log(1 + x)` loses small `x` to rounding",
        "use `log1p(x)`",
        remedy=_remedy(site, call, "log1p", dropped),
        node=call,
    )


def _expm1(site: Site, call: ir.Call) -> Iterator[Report]:
    whole = enclosing(site.source, call)[-1]
    if isinstance(whole, ir.BinOp) and whole.left is call and _is_one(whole.right):
        yield Report(
            site,
            "`exp(x) - 1` loses small `x` to rounding",
            "use `expm1(x)`",
            remedy=_remedy(site, call, "expm1", Splice(call.end, whole.end, "")),
            node=whole,
        )


def _remedy(site: Site, call: ir.Call, name: str, dropped: Splice) -> Remedy | None:
    rename, text = rename_method(call, name), site.source.text[dropped.start : dropped.end]
    if rename is None or "#" in text or text.count("(") != text.count(")"):
        return None
    return Remedy(site.source, f"use `{name}`", tuple(sorted((rename, dropped))))


def _is_one(node: ir.Expr) -> bool:
    return isinstance(node, ir.Constant) and node.value == 1


def _is_torch(value: Value | None) -> bool:
    return isinstance(value, Tensor) and value.kind is Kind.TORCH


def _made_by(value: Value, op: str) -> Origin | None:
    origin = producer(value, frozenset({"view", "reshape", "squeeze", "unsqueeze"}))
    return origin if origin is not None and origin.op == op and origin.inputs else None
