"""How a rehearsal speaks: a refusal is a finding and the run goes on; a limit of ours ends it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NoReturn

from torch import Tensor

from runtime_guard._core.errors import UNCHECKED
from runtime_guard._core.facts import place
from runtime_guard._core.modules import running_module
from runtime_guard._core.records import facts_of
from runtime_guard._core.sites import OWNERS, USER, Site, locate, site_at
from runtime_guard._hooks.mode import Watch
from runtime_guard._hooks.scopes import current_session
from runtime_guard._rehearsal.catching import Catch, catch_of, frames
from runtime_guard._rehearsal.tags import C, truthful
from runtime_guard._report.log import Entry, make_finding

_MARK = "_tensorlint_refusal"


class GaveUp(SystemExit):
    """No fault of the script, so none of its handlers of `Exception` should see it."""


def refuse(
    code: str, error: Exception, hint: str, operands: Sequence[Tensor] = (), op: str = ""
) -> None:
    """Raises `error` only under `strict`, or where the program would catch it."""
    __tracebackhide__ = True
    setattr(error, _MARK, True)
    watch = Watch.current()
    if watch is None or (session := watch.session) is None:
        raise error
    catch = Catch.WITH_OTHERS  # if the search itself fails, the error is raised
    with session.sheltered(), C._DisableTorchDispatch():
        found, site = catch_of(error), user_site()
        subject = f"CUDA refuses `{op}`" if op else "CUDA refuses this"
        facts = [facts_of(operand) for operand in operands]
        trail = [step for operand in facts for step in operand.trail]
        label = str(facts[0]) if facts else ""
        finding = make_finding(code, site, f"{subject}: {error}", hint, label, trail)
        entry = Entry(finding, running_module())
        if found is Catch.NONE and not watch.options.strict:
            session.log.add(entry)
        else:
            where = place(site.filename, site.line)
            text = f"tensorlint: {code} {finding.name} at {where}\n  help: {hint}"
            vars(error)["__notes__"] = [text]
            session.log.add_raised(entry, text, may_be_handled=found is Catch.ON_PURPOSE)
        catch = found
    if catch is not Catch.NONE or watch.options.strict:
        raise error


def is_refusal(error: BaseException) -> bool:
    return hasattr(error, _MARK)


def user_site() -> Site:
    for frame in frames():
        if OWNERS[frame.f_code.co_filename] == USER:
            return site_at(frame.f_code, frame.f_lasti)
    return locate(sys._getframe())[0]


def note(remark: str) -> None:
    """For the summary."""
    if (session := current_session()) is not None:
        session.log.notices.add(remark)


def give_up(reason: str) -> NoReturn:
    if (session := current_session()) is not None:
        with truthful():
            session.log.fail(reason)
            session.log.save()
    raise GaveUp(UNCHECKED if session is not None else reason)
