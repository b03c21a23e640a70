"""When torch itself raises: name the rule, and add each operand's facts and origin."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from runtime_guard._checks import graph_errors, indices, quantization, source
from runtime_guard._checks.diagnosis import Diagnosis
from runtime_guard._checks.gradient import CUT_HINT, INTEGER_HINT, roots_of
from runtime_guard._checks.lineage import cut_of
from runtime_guard._checks.non_finite import HALF_HINT
from runtime_guard._core import ops
from runtime_guard._core.call import Call, tensors_in
from runtime_guard._core.errors import GuardError
from runtime_guard._core.facts import Facts, place
from runtime_guard._core.modules import path_of, running_module
from runtime_guard._core.records import Cut, Kind, facts_of, record_of
from runtime_guard._core.session import Session
from runtime_guard._core.signals import is_from_handler
from runtime_guard._core.sites import LIBRARY, OWNERS, TORCH, USER, Site, site_at
from runtime_guard._core.values import is_device_failure
from runtime_guard._report.log import Entry, Log, make_finding
from tensorlint.diagnostics import TrailStep

_PREFIX = "tensorlint: "
_MOST_OPERANDS = 8
_GROUP: Any = getattr(builtins, "BaseExceptionGroup", ())  # from Python 3.11
# C code tries these on an argument and drops the error, as `torch.Tensor([x, y])` does.
_TRIED_BY_C = ("__index__", "__int__", "__float__", "__complex__")
_DTYPES = r"(Double|Float|Half|BFloat16|Long|Int|Short|Char|Byte|Bool)"

# The first pattern that fits torch's message decides.
_PATTERNS = (
    ("TNS101", r"view size is not compatible"),
    ("TNS102", r"numpy array is negative|negative strides|step must be greater than zero"),
    ("TNS201", r"numpy\(\) on Tensor that requires grad"),
    ("TNS202", r"device type tensor to numpy"),
    ("TNS204", r"unsupported ScalarType"),
    ("TNS305", r"the `-` operator, (with|on) (a|two) bool"),
    ("TNS403", r"leaf Variable that requires grad"),
    ("TNS402", r"does not require grad and does not have a grad_fn"),
    ("TNS601", r"converted to type (at::|c10::)?Half without overflow"),
    ("TNS304", r"cannot be converted to type .* without overflow"),
    (
        "TNS205",
        r"same device|expected device|two (different )?devices|indices should be either on"
        r"|'lengths' argument .* got 1D (?!cpu)|[Ee]xpected a '\w+' device type",
    ),
    (
        "TNS303",
        rf"(?i:dtype|scalar ?type|same type|input type|result type)|not implemented for '{_DTYPES}"
        rf"|tensors used as indices|(?i:floating.point|integer tensors|boolean (tensor|mask))"
        rf"|must have the type|(Double|Float|Long)Tensor|type {_DTYPES}|valid indices"
        r"|support bool|only implemented on",
    ),
    (
        "TNS501",
        r"(?i)\bshapes?\b|\bsizes?\b|batch_size|_size\b|dimension|\bdims?\b|\b\d-?D\b|channels"
        r"|broadcast|elements|more than one value|multi-target|too many indices|square matrices"
        r"|inconsistent (tensor|target)",
    ),
)
# Outside torch's own frames, only these are sure to be torch's words.
_UNMISTAKABLE = r"given numpy array is negative|expected (TensorOptions|scalar type)|Dimension out"
# About values or the way an op was called, though in the words of a shape or a dtype.
_NO_RULE = (
    r"out of memory|out of bounds|device-side assert|modified by an inplace|second time"
    r"|all elements of|non-negative integral|out of range(:| for tensor)|should be defined$"
    r"|appears multiple times|Could not infer dtype|Could not run"
)
# How a message names a device without the word: "Input type (torch.FloatTensor) and weight type".
_NAMES_DEVICE = (
    r"(?i)torch\.\w+\.\w+Tensor|(cpu|cuda|mps|xpu|meta)\w+Type|\b(cpu|gpu|cuda|device)\b"
)
_OUT_OF_RANGE = r"out of (range|bounds)|Class values must|valid range|invalid index|idx < num"
_HINTS = {
    "TNS101": "use `.reshape(...)`, which copies when it must",
    "TNS102": "copy the array first with `.copy()`; on a tensor use `torch.flip`",
    "TNS201": "call `.detach()` first",
    "TNS202": "call `.cpu()` first",
    "TNS204": "call `.float()` first",
    "TNS205": "create or move every operand on one device",
    "TNS302": "call `.float()` where the data enters torch",
    "TNS303": "cast the operand to the dtype that the op takes",
    "TNS304": "use a wider dtype",
    "TNS305": "use `~` or `^` on masks, or cast them to a number first",
    "TNS401": INTEGER_HINT,
    "TNS402": CUT_HINT,
    "TNS403": "do it under `torch.no_grad()`, or out of place",
    "TNS501": "compare the operands' shapes with the lines that made them",
    "TNS601": f"use `torch.finfo(dtype).min`, or {HALF_HINT}",
}


class _Failure(NamedTuple):
    subject: str
    site: Site
    module: str
    operands: list[Tensor]
    may_be_handled: bool


def explain(call: Call, error: Exception) -> None:
    if not _is_unexplained(error):
        return
    if is_device_failure(error):  # of an earlier kernel, which this op merely ran into
        call.session.fault(error)
        return
    operands = roots_of(call) if call.op.name in ops.BACKWARD else call.tensors
    may_be_handled = call.op.name in _TRIED_BY_C or _may_be_handled()
    failure = _Failure(str(call.op), call.site, running_module(), operands, may_be_handled)
    code = _classify(error, operands)
    if (diagnosis := _diagnose(call, error, code)) is not None:
        lines = [f"  {diagnosis.message}", *_listed(diagnosis.trail)]
        _announce(call.session.log, error, diagnosis, failure, lines)
        return
    # An IndexError also ends iteration, and an error in `backward` may come from any Python code.
    if code is not None or (isinstance(error, RuntimeError) and call.op.name not in ops.BACKWARD):
        _annotate(call.session.log, error, code, failure)


def _diagnose(call: Call, error: Exception, code: str | None) -> Diagnosis | None:
    """The errors whose cause takes more than their words to find."""
    if call.op.name in ops.BACKWARD:
        if graph_errors.CHANGED in str(error):
            return graph_errors.diagnose_write(call)
        return graph_errors.diagnose_reuse(call) if graph_errors.FREED in str(error) else None
    if re.search(_OUT_OF_RANGE, str(error)) and (offence := indices.offence(call)):
        facts = facts_of(offence[1])
        return Diagnosis("TNS504", call.site, offence[0], indices.HINT, facts.trail, facts)
    return quantization.diagnose(call, error) if code in (None, "TNS204", "TNS303") else None


def explain_escaped(log: Log, error: BaseException) -> None:
    """For an error that leaves a guard or fails a test: it counts now, however it was wrapped."""
    for link in _chain(error):
        explain_unseen(log, link, may_be_handled=True)
        text = str(link) if isinstance(link, GuardError) else _note_of(link)
        if text is not None:
            log.confirm(text)


def explain_unseen(log: Log, error: BaseException, *, may_be_handled: bool = False) -> None:
    """Modules check their input in Python, and `torch.Tensor(...)` bypasses modes."""
    if isinstance(error, Exception) and _is_unexplained(error):
        with Session(log).sheltered():
            _explain_from_traceback(log, error, may_be_handled)


def _is_unexplained(error: Exception) -> bool:
    return not (isinstance(error, GuardError) or _note_of(error) or is_from_handler(error))


def _explain_from_traceback(log: Log, error: Exception, may_be_handled: bool) -> None:
    steps = []
    link = error.__traceback__
    while link is not None:
        steps.append((link.tb_frame, link.tb_lasti))
        link = link.tb_next
    owned = [step for step in steps if OWNERS[step[0].f_code.co_filename] == USER]
    if not owned or "Original Traceback" in str(error):  # a worker has reported its own
        return
    innermost = steps[-1][0]
    in_torch = OWNERS[innermost.f_code.co_filename] >= TORCH
    in_layer = in_torch and innermost.f_globals.get("__name__", "").startswith(
        ("torch.nn.modules", "torch.nn.functional", "runtime_guard._hooks.mode")
    )
    if not in_layer and not re.search(_UNMISTAKABLE, str(error)):
        return
    if innermost.f_code.co_name in ("__init__", "load_state_dict", "__getattr__", "__setattr__"):
        return
    operands = tensors_in(list(innermost.f_locals.values())) if in_torch else []
    code = _classify(error, operands)
    if code is None:
        return
    calls = [frame.f_locals["self"] for frame, _ in steps if frame.f_code.co_name == "_call_impl"]
    module = path_of(calls[-1], calls[0]) if calls else ""
    subject = f"`{type(calls[-1]).__name__}`" if calls and in_layer else "torch"
    site = site_at(owned[-1][0].f_code, owned[-1][1])
    may_be_handled = may_be_handled or source.has_fallback(site_at(owned[0][0].f_code, owned[0][1]))
    _annotate(log, error, code, _Failure(subject, site, module, operands, may_be_handled))


def _classify(error: Exception, operands: list[Tensor]) -> str | None:
    text = str(error)
    if not isinstance(error, (RuntimeError, TypeError, ValueError, IndexError, AssertionError)):
        return None
    if re.search(_NO_RULE, text):
        return None
    code = next((code for code, pattern in _PATTERNS if re.search(pattern, text)), None)
    devices = {tensor.device for tensor in operands if tensor.dim()}
    # A mix alone proves nothing: indices and lengths may be on the CPU.
    if code in (None, "TNS303") and len(devices) > 1 and re.search(_NAMES_DEVICE, text):
        return "TNS205"
    if code == "TNS303":
        dtypes = {tensor.dtype for tensor in operands}
        is_mixed = torch.float64 in dtypes and dtypes & {torch.float32, torch.half, torch.bfloat16}
        names_double = re.search(r"(?i)double|float64", text)
        about_integers = re.search(r"Long|Int\b|indices", text)
        if (is_mixed or (names_double and len(operands) < 2)) and not about_integers:
            return "TNS302"
    return code


def _annotate(log: Log, error: Exception, code: str | None, failure: _Failure) -> None:
    operands = [facts_of(tensor) for tensor in failure.operands[:_MOST_OPERANDS]]
    lines = [f"  operand {n}: {facts}; {facts.origin}" for n, facts in enumerate(operands, 1)]
    if code is None:
        if lines:
            _add_note(error, "\n".join([f"{_PREFIX}{failure.subject} failed", *lines]))
        return
    site = failure.site
    reason = str(error).strip().split("\n")[0]
    message = f"{failure.subject} failed: {reason[:200]}"
    culprit = _culprit(code, operands)
    trail = [step for facts in (culprit, *operands[:3]) if facts for step in facts.trail]
    cut = _cut_behind(code, failure.operands)
    if cut is not None and cut.kind is Kind.INTEGER:
        trail = [site.step(message)]
        code, site, failure = "TNS401", cut.spot.site, failure._replace(module=cut.spot.module)
        message = f"{cut.cause} on the way to the loss"
    elif cut is not None:
        trail = list(cut.trail)
    diagnosis = Diagnosis(code, site, message, _HINTS[code], trail, culprit)
    _announce(log, error, diagnosis, failure, lines + _listed(cut.trail if cut else ()))


def _listed(trail: Sequence[TrailStep]) -> list[str]:
    return [f"  {place(step.filename, step.line)}: {step.message}" for step in trail]


def _announce(
    log: Log, error: Exception, diagnosis: Diagnosis, failure: _Failure, lines: list[str]
) -> None:
    code, site, message, hint, trail, culprit = diagnosis
    if log.hides(code, site):
        return
    finding = make_finding(code, site, message, hint, str(culprit or ""), trail)
    where = f" in `{failure.module}`" if failure.module else ""
    heading = f"{_PREFIX}{code} {finding.name} at {place(site.filename, site.line)}{where}"
    note = "\n".join([heading, *lines, f"  help: {finding.hint}"])
    _add_note(error, note)
    log.add_raised(Entry(finding, failure.module), note, may_be_handled=failure.may_be_handled)


def _culprit(code: str, operands: list[Facts]) -> Facts | None:
    odd = {
        "TNS302": [facts for facts in operands if facts.dtype is torch.float64],
        "TNS205": [facts for facts in operands if facts.device.type == "cpu"],
        "TNS305": [facts for facts in operands if facts.dtype is torch.bool],
    }
    return next(iter(odd.get(code) or operands), None)


def _cut_behind(code: str, operands: list[Tensor]) -> Cut | None:
    if code not in ("TNS303", "TNS402") or not operands:
        return None
    record = record_of(operands[0])
    integer = [cut for cut in (record.carried if record else ()) if cut.kind is Kind.INTEGER]
    if integer:
        return integer[0]
    return cut_of(operands[0]) if code == "TNS402" else None


def _may_be_handled() -> bool:
    """Whether a library is only trying something, or the user's code has a fallback ready."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        owner = OWNERS[frame.f_code.co_filename]
        site = site_at(frame.f_code, frame.f_lasti)
        if owner == USER:
            return source.has_fallback(site)
        if owner in (LIBRARY, TORCH) and source.is_caught(site):
            return True
        frame = frame.f_back
    return False


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen, pending = set(), [error]
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            yield link
            cause = link.__cause__ or link.__context__
            grouped = link.exceptions if isinstance(link, _GROUP) else ()
            pending += [*grouped, *([] if cause is None else [cause])]


def _note_of(error: BaseException) -> str | None:
    notes: list[str] = getattr(error, "__notes__", [])
    return next((note for note in notes if note.startswith(_PREFIX)), None)


def _add_note(error: Exception, note: str) -> None:
    vars(error).setdefault("__notes__", []).append(note)  # Python 3.10 has no `add_note`
