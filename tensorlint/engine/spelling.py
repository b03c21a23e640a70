"""Writing a size with given names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tensorlint.facts import notation, sizes
from tensorlint.facts.sizes import Formulas, Size, Symbolic

Names = Mapping[str, Size | None]  # None: the name is taken by something that is no size

_LONGEST = 48  # a longer formula says less than `?`
_Term = tuple[list[str], int]


class Speller:
    """Of two names for one size, it prefers the earlier."""

    def __init__(self, names: Names, formulas: Formulas) -> None:
        self._formulas = formulas
        self._names: dict[Size, list[str]] = defaultdict(list)
        for name, size in names.items():
            if size is not None:
                self._names[size].append(name)
        known = [(size, each[0]) for size, each in self._names.items() if type(size) is Symbolic]
        self._sums = [(size, name) for size, name in known if len(size.terms) > 1]
        products = [(size, name) for size, name in known if len(size.terms) == 1]
        # The largest come out first, so that `3 * inner` keeps the name of `heads * width`.
        self._products = sorted(products, key=lambda pair: -len(pair[0].terms[0][0]))
        self._written: dict[Size, str | None] = {}

    def spellings(self, size: Size) -> Iterator[str]:
        yield from self._names.get(size, ())
        if isinstance(size, Symbolic) and (text := self._formula(size)):
            yield text

    def _spell(self, size: Size) -> str | None:
        return str(size) if isinstance(size, int) else next(self.spellings(size), None)

    def _formula(self, size: Symbolic) -> str | None:
        if size not in self._written:
            self._written[size] = None  # a formula may lead back to its own unknown
            text = self._as_multiple(size) or self._by_terms(size) or self._as_offset(size)
            self._written[size] = text if text and len(text) <= _LONGEST else None
        return self._written[size]

    def _by_terms(self, size: Symbolic) -> str | None:
        terms = [self._term(Symbolic((term,))) if term[0] else ([], term[1]) for term in size.terms]
        return None if None in terms else notation.polynomial(filter(None, terms))

    def _as_multiple(self, size: Symbolic) -> str | None:
        for known, name in self._sums:
            rest = sizes.exact_quotient(size, known)
            if rest is not None and (term := self._term(rest)):
                return notation.polynomial([([*term[0], name], term[1])])
        return None

    def _as_offset(self, size: Symbolic) -> str | None:
        for known, name in self._sums:
            if isinstance(offset := size - known, int) and offset:
                return notation.polynomial([([name], 1), ([], offset)])
        return None

    def _term(self, rest: Size) -> _Term | None:
        factors = []
        keys = set(sizes.keys_of(rest))
        for known, name in self._products:
            is_part = known.terms[0][1] > 0 and keys.issuperset(known.terms[0][0])
            while is_part and (smaller := sizes.exact_quotient(rest, known)) is not None:
                rest = smaller
                factors.append(name)
        if isinstance(rest, int):
            return factors, rest
        (unnamed, number), *others = rest.terms
        defined = [*map(self._defined, unnamed)]
        return None if others or None in defined else ([*factors, *filter(None, defined)], number)

    def _defined(self, key: str) -> str | None:
        if key.isidentifier():  # the author's own word, from an annotation or from `--input`
            return key
        formula = self._formulas.get(key)
        if not isinstance(formula, tuple):
            return None if formula is None else self._spell(formula)
        operator, left, right = formula[0], self._spell(formula[1]), self._spell(formula[2])
        if left is None or right is None:
            return None
        if operator == "//":
            return notation.quotient(left, right)
        return f"{operator}({left}, {right})"
