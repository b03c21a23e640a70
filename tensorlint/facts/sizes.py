"""Symbolic sizes: integer polynomials over named unknowns, so that `4 * d` differs from `2 * d`."""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Callable, Iterable

from tensorlint.facts import notation
from tensorlint.facts.evidence import Evidence

Monomial = tuple[str, ...]

_MOST_TERMS = 8
_MOST_FACTORS = 16
_LONGEST_ATOM = 80
_SERIAL = re.compile(r"#\d+")
_WORD = re.compile(r"\w+")
_VERBATIM = "="
_AXIS = re.compile(r"\.size\((-?\d+)\)")


class _Atoms:
    """Numbering and display names of unknowns; restarted for each file so runs are repeatable."""

    serials = itertools.count()
    names: dict[str, str] = {}  # noqa: RUF012
    formulas: Formulas = {}  # noqa: RUF012
    pending: dict[str, Callable[[], Formula]] = {}  # noqa: RUF012
    usual: dict[Size, tuple[int, Evidence]] = {}  # noqa: RUF012
    apart: dict[tuple[Size, Size], Evidence] = {}  # noqa: RUF012


def restart() -> None:
    _Atoms.serials = itertools.count()
    _Atoms.names, _Atoms.formulas, _Atoms.pending = {}, {}, {}
    _Atoms.usual, _Atoms.apart = {}, {}


def formulas() -> Formulas:
    """What each unknown of this run stands for, where that is known."""
    while _Atoms.pending:
        key, work_out = _Atoms.pending.popitem()
        _Atoms.formulas[key] = work_out()
    return _Atoms.formulas


def fresh_key(label: str = "?") -> str:
    return f"{label}#{next(_Atoms.serials)}"


class Symbolic:
    """A size that is not a plain number. Arithmetic with it gives an `int` wherever it can."""

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return type(other) is Symbolic and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Size) -> Size:
        return _collect((*self.terms, *_terms(other)))

    __radd__ = __add__

    def __neg__(self) -> Symbolic:
        return Symbolic(tuple((monomial, -factor) for monomial, factor in self.terms))

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        theirs = _terms(other)
        if len(self.terms) == len(theirs) == 1:  # nearly always: strides are such products
            ((left, a),), ((right, b),) = self.terms, theirs
            if 0 < len(left + right) <= _MOST_FACTORS:
                return Symbolic(((tuple(sorted(left + right)), a * b),))
        return _collect(
            (tuple(sorted(left + right)), a * b) for left, a in self.terms for right, b in theirs
        )

    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)

    def __str__(self) -> str:
        terms = (([*map(_name, monomial)], factor) for monomial, factor in self.terms)
        text = notation.polynomial(terms)
        return notation.UNKNOWN if notation.UNKNOWN in text else text

    __repr__ = __str__


Size = int | Symbolic
Formula = Size | tuple[str, Size, Size]  # with "//", "min" or "max"
Formulas = dict[str, Formula]


def written(text: str) -> Symbolic:
    """A size that prints as this text, whatever run has come since."""
    return atom(_VERBATIM + text)


def _name(key: str) -> str:
    if key.startswith(_VERBATIM):
        return key.removeprefix(_VERBATIM)
    return _Atoms.names.get(key) or _AXIS.sub(r".\1", _SERIAL.sub("", key))


def atom(key: str) -> Symbolic:
    return Symbolic((((key,), 1),))


def fresh(label: str = "?") -> Symbolic:
    """A size related to no other."""
    return atom(fresh_key(label))


def standing_for(formula: Callable[[], Formula] | None, label: str = "?") -> Symbolic:
    """A size that proofs must take for unrelated to any other, but that a hint can spell out."""
    key = fresh_key(label)
    if formula is not None:
        _Atoms.pending[key] = formula
    return atom(key)


def usually(number: int, why: Evidence, label: str) -> Symbolic:
    """A size that an option sets, such as a batch's. It stays a symbol, since it varies."""
    size = fresh(label)
    _Atoms.usual[size] = number, why
    return size


def set_apart(left: Size, right: Size, why: Evidence) -> None:
    if left != right and type(left) is type(right) is Symbolic:
        _Atoms.apart[left, right] = why


def usually_differ(left: Size, right: Size) -> Evidence | None:
    """The option or the recorded run by which two sizes differ that could be equal."""
    for size, other in ((left, right), (right, left)):
        if why := _Atoms.apart.get((size, other)):
            return why
        if type(other) is int and (usual := _Atoms.usual.get(size)) and usual[0] != other:
            return usual[1]
    return None


def keys_of(size: Size | None) -> list[str]:
    return [key for monomial, _ in _terms(size or 0) for key in monomial]


def names_of(size: Size) -> set[str]:
    """The variables that it is spelled with."""
    return {word for key in keys_of(size) for word in _WORD.findall(_name(key))}


def is_unnamed(size: Size) -> bool:
    return any(notation.UNKNOWN in _name(key) for key in keys_of(size))


def has_quotient(size: Size) -> bool:
    """Whether it rests on a division that may leave a remainder."""
    return not is_unnamed(size) and any("//" in _name(key) for key in keys_of(size))


def perhaps_zero() -> Symbolic:
    """Like a floored quotient, and unlike other unknowns, it need not be positive."""
    return atom(f"({fresh_key()})")


def give_name(size: Size, name: str) -> None:
    """Show a lone unknown under the first variable name that it was bound to."""
    if type(size) is Symbolic and len(size.terms) == 1:
        monomial, factor = size.terms[0]
        if factor == 1 and len(monomial) == 1 and not monomial[0].isidentifier():
            _Atoms.names.setdefault(monomial[0], name)


def unknowns_of(size: Size) -> Monomial:
    """The factors of a plain product of unknowns; empty for any other size."""
    terms = _terms(size)
    is_plain = len(terms) == 1 and terms[0][1] == 1
    return terms[0][0] if is_plain and not any(key[0] == "(" for key in terms[0][0]) else ()


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """`dividend / divisor` when it provably leaves no remainder."""
    if divisor == 0:
        return None
    if dividend == divisor:
        return 1
    if len(_terms(divisor)) != 1:
        return _long_division(dividend, divisor)
    ((atoms, by),) = _terms(divisor)
    quotient = []
    for monomial, factor in _terms(dividend):
        rest = list(monomial)
        for key in atoms:
            if key not in rest:
                return None
            rest.remove(key)
        if factor % by:
            return None
        quotient.append((tuple(rest), factor // by))
    return _collect(quotient)


def _long_division(dividend: Size, divisor: Size) -> Size | None:
    def leading(size: Size) -> Size:
        return _collect([max(_terms(size), key=lambda term: (len(term[0]), term[0]))])

    quotient: Size = 0
    for _ in range(_MOST_TERMS):
        if dividend == 0:
            return quotient
        part = exact_quotient(leading(dividend), leading(divisor))
        if part is None:
            return None
        quotient, dividend = quotient + part, dividend - part * divisor
    return None


def differ(left: Size, right: Size) -> bool:
    """Whether two sizes are unequal for every positive value of their unknowns."""
    if isinstance(left, int) and isinstance(right, int):
        return left != right
    # Not `left - right`: a difference with too many terms would become a fresh, positive unknown.
    difference = dict(_terms(left))
    for monomial, factor in _terms(right):
        difference[monomial] = difference.get(monomial, 0) - factor
    terms = [term for term in difference.items() if term[1]]
    if len(terms) == 2 and _is_whole_less_part(*sorted(terms, reverse=True)):
        return True
    signs = {factor > 0 for monomial, factor in terms if monomial}
    # The difference is nearest to zero where each unknown is 1 and each floored quotient 0.
    nearest = sum(
        factor for monomial, factor in terms if not any(key.startswith("(") for key in monomial)
    )
    return nearest != 0 and signs <= {nearest > 0}


def _is_whole_less_part(whole: tuple[Monomial, int], part: tuple[Monomial, int]) -> bool:
    """Whether two terms are `n` and `-(n // 2)`, or the like."""
    if len(whole[0]) != 1 or len(part[0]) != 1 or whole[1] != -part[1]:
        return False
    return part[0][0].removeprefix(f"({whole[0][0]})//(").removesuffix(")").isdecimal()


def substitute(size: Size, key: str, replacement: Size) -> Size:
    if isinstance(size, int):
        return size
    total: Size = 0
    for monomial, factor in size.terms:
        term = _collect([(tuple(other for other in monomial if other != key), factor)])
        total = total + term * product([replacement] * monomial.count(key))
    return total


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    if isinstance(size, int):
        return (((), size),) if size else ()
    return size.terms


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    kept = sorted([term for term in sums.items() if term[1]])
    if not kept:
        return 0
    if len(kept) == 1 and not kept[0][0]:
        return kept[0][1]
    if len(kept) > _MOST_TERMS or max([len(term[0]) for term in kept]) > _MOST_FACTORS:
        return fresh()
    return Symbolic(tuple(kept))


def _floor_divide(dividend: Size, divisor: Size) -> Size:
    quotient = exact_quotient(dividend, divisor)
    if quotient is not None:
        return quotient
    if _terms(dividend) and all(factor < 0 for _, factor in _terms(dividend)):
        return -fresh()  # `-(-n // k)` rounds up
    if len(_terms(divisor)) == 1:
        for shared in _terms(divisor)[0][0]:
            if (reduced := exact_quotient(dividend, atom(shared))) is not None:
                dividend, divisor = reduced, exact_quotient(divisor, atom(shared)) or divisor
        if isinstance(dividend, int) and isinstance(divisor, int):
            return dividend // divisor
    # The same division written twice must give the same unknown, so its text is its identity.
    key = f"({_identity(dividend)})//({_identity(divisor)})"
    if len(key) > _LONGEST_ATOM:
        key = f"(?#{zlib.crc32(key.encode())})"
    else:
        _Atoms.names.setdefault(key, notation.quotient(str(dividend), str(divisor)))
    _Atoms.formulas[key] = "//", dividend, divisor
    return atom(key)


def _identity(size: Size) -> str:
    if isinstance(size, int):
        return str(size)
    text = ""
    for monomial, factor in sorted(size.terms, key=lambda term: (not term[0], term[1] < 0)):
        parts = monomial if abs(factor) == 1 and monomial else (str(abs(factor)), *monomial)
        text += ("-" if factor < 0 else "+" * bool(text)) + "*".join(parts)
    return text
