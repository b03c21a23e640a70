"""TNS702 and TNS703: a loss is given probabilities for scores, or scores for probabilities."""

from __future__ import annotations

from runtime_guard._checks.lineage import computed_by
from runtime_guard._core.call import Call

_APPLIES = {
    "cross_entropy": "softmax",
    "binary_cross_entropy_with_logits": "sigmoid",
    "multilabel_soft_margin_loss": "sigmoid",
}
_RAW = frozenset(
    {"linear", "bilinear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))}
)
_TAKES = {  # what it takes, what is not that, and the remedy
    "nll_loss": ("log-probabilities", _RAW | {"softmax", "sigmoid"}, "apply `log_softmax` instead"),
    "kl_div": ("log-probabilities", _RAW | {"softmax", "sigmoid"}, "apply `log_softmax` instead"),
    "binary_cross_entropy": ("probabilities", _RAW, "use `binary_cross_entropy_with_logits`"),
}
LOSSES = frozenset({*_APPLIES, *_TAKES})


def check(call: Call) -> None:
    origin = computed_by(call.tensors[0]) if call.tensors else None
    if origin is None or (not call.own and origin.site is call.site):  # all within a library
        return
    name, given = call.op.name, origin.op.family
    if _APPLIES.get(name) == given:
        message = f"{call.op} applies {given} itself, but gets the output of one"
        trail = [origin.site.step(f"{origin.op} gives probabilities")]
        call.spot().report(
            "TNS702", message, f"pass the scores from before the {given}", trail=trail
        )
    # Unreduced, `nll_loss` is also a way to pick one element of each row.
    elif name in _TAKES and (name != "nll_loss" or call.kwargs.get("reduction") != "none"):
        wanted, wrong, hint = _TAKES[name]
        if given in wrong:
            kind = "raw scores" if given in _RAW else "probabilities"
            trail = [origin.site.step(f"{origin.op} gives {kind}")]
            hint = hint.removesuffix(" instead") if given in _RAW else hint
            call.spot().report(
                "TNS703", f"{call.op} takes {wanted}, but gets {kind}", hint, trail=trail
            )
