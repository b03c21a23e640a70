"""Options: values from a default or a configuration file, which another run may set otherwise.

A number is an assumed constant, so that it gives sizes and decides no test. Anything else is an
unknown that knows what it `usually` is: that picks a class or a file, and both arms of a test of
it still run.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorlint.facts.devices import device_of
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.objects import Chosen, Class, Function, Instance, Partial, ProjectModule
from tensorlint.facts.values import Const, Dict, External, OneOf, Seq, Unknown, Value, current

OPTION_BASES = (Basis.DEFAULT, Basis.CONFIGURATION)
CHOOSABLE = (Class, Function, Partial, External, ProjectModule)
_DEEPEST = 8


class Absent(Unknown):
    """The `rest` of a dict of options: it has no other keys, though another run's may."""

    root: Dict | None = None  # what its `${...}` refer to
    owner: Instance | None = None  # the object whose `vars` it is

    def __init__(self, evidence: Evidence) -> None:
        super().__init__("an option that is not set")
        self.evidence = evidence


def absent_of(value: Value | None) -> Absent | None:
    """Not None for a dict of options."""
    return value.rest if isinstance(value, Dict) and isinstance(value.rest, Absent) else None


def usual(value: Value | None) -> Const | None:
    """The constant that it is, or is if the options are as written."""
    found = value if value is None or isinstance(value, Const) else value.usually
    return found if isinstance(found, Const) else None


def usual_text(value: Value | None) -> str | None:
    known = usual(value)
    return known.value if known is not None and isinstance(known.value, str) else None


def option_evidence(value: Value | None) -> Evidence | None:
    known = usual(value)
    evidence = None if known is None else known.assumed
    return evidence if evidence is not None and evidence.basis in OPTION_BASES else None


def is_single_option(value: Value) -> bool:
    """A number, string, flag or None, and no join of one with something else."""
    is_joined = isinstance(value, OneOf) or bool(value.alternatives)
    return option_evidence(value) is not None and not is_joined


def as_option(value: Value, evidence: Evidence, name: str = "", depth: int = 0) -> Value | None:
    """`value` as one that holds only given the evidence; None if it cannot say so."""
    value = current(value)
    if isinstance(value, Const):
        constant = Const(value.value, option_evidence(value) or evidence)
        device = device_of(value) if isinstance(value.value, str) else None
        if type(value.value) in (int, float) or (device is not None and not device.is_cpu):
            return constant
        option = Unknown(f"an option, here {value.value!r:.40}", name=name)
        option.usually = constant
        return option
    if value.usually is not None or absent_of(value) or isinstance(value, Chosen):
        return value
    if isinstance(value, CHOOSABLE):
        return Chosen(value, evidence)
    if depth < _DEEPEST and isinstance(value, Seq) and value.items:
        items = (option_or_unknown(item, evidence, "", depth + 1) for item in value.items)
        return Seq(value.type, tuple(items), fields=value.fields)
    if depth < _DEEPEST and isinstance(value, Dict) and value.rest is None:
        entries = {
            key: option_or_unknown(entry, evidence, str(key), depth + 1)
            for key, entry in value.entries.items()
        }
        return Dict(entries, Absent(evidence))
    return None


def option_or_unknown(value: Value, evidence: Evidence, name: str = "", depth: int = 0) -> Value:
    return as_option(value, evidence, name, depth) or Unknown("an option", name=name)


def as_configured(
    joined: Value, taken: Value, sides: Sequence[Value], why: Evidence
) -> Value | None:
    """Where paths meet, the value from the one that an option takes, if that is worth more than
    their join. Otherwise `joined`, which must be fresh, learns what it usually is.
    """
    # A flag of the command line is meant to be turned on with no other change, so each of its arms
    # counts, unless it only overrides: `if args.width: config.width = args.width`.
    is_settled = why.basis is Basis.CONFIGURATION
    others = [side for side in sides if side is not taken]
    if absent_of(taken):
        return taken if is_settled or all(_overrides(side, taken) for side in others) else None
    if isinstance(taken, Const) and type(taken.value) in (int, float):
        is_overridden = option_evidence(taken) and all(option_evidence(s) == why for s in others)
        return as_option(taken, why) if is_settled or is_overridden else None
    if isinstance(taken, Class | Chosen):
        return as_option(taken, why)
    if isinstance(taken, Instance) and taken.is_module and taken.cls is not None:
        if not isinstance(joined, OneOf) or _are_models(joined.options):
            taken.assumed = taken.assumed or why
            return taken
    if (known := usual(taken)) is not None and not isinstance(joined, Const):
        joined.usually = Const(known.value, option_evidence(known) or why)
    return None


def _overrides(changed: Value, options: Value) -> bool:
    """Whether all that differs in `changed` is unknown."""
    if not isinstance(changed, Dict) or not isinstance(options, Dict):
        return True
    differing = (v for key, v in changed.entries.items() if v is not options.entries.get(key))
    return all(isinstance(value, Unknown) for value in differing)


def _are_models(options: tuple[Value, ...]) -> bool:
    """Each is a class of the user's own: no wrapper of another, and no layer that may be None."""
    return all(isinstance(option, Instance) and option.cls is not None for option in options)


def is_data(value: Value, depth: int = 0) -> bool:
    """Whether `as_option` loses nothing of it."""
    value = current(value)
    if isinstance(value, Seq) and value.items and depth < _DEEPEST:
        return all(is_data(item, depth + 1) for item in value.items)
    if isinstance(value, Dict) and value.rest is None and depth < _DEEPEST:
        return all(is_data(entry, depth + 1) for entry in value.entries.values())
    return isinstance(value, (Const, *CHOOSABLE))
