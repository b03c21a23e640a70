"""How sizes are written, in findings and hints alike: as Python, with `?` for an unknown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

UNKNOWN = "?"


def polynomial(terms: Iterable[tuple[Sequence[str], int]]) -> str:
    """Each term is the spellings of its factors, and a number."""
    text = ""
    for factors, number in sorted(terms, key=lambda term: (term[1] < 0, not term[0])):
        is_alone = len(factors) == 1 and abs(number) == 1 and (number > 0 or bool(text))
        parts = [each if is_alone and not _is_sum(each) else _grouped(each) for each in factors]
        if is_alone and number > 0:
            parts = list(factors)
        if abs(number) != 1 or not parts:
            parts.insert(0, str(abs(number)))
        sign = (" - " if text else "-") if number < 0 else " + " * bool(text)
        text += sign + " * ".join(parts)
    return text


def quotient(dividend: str, divisor: str) -> str:
    return f"{_grouped(dividend) if _is_sum(dividend) else dividend} // {_grouped(divisor)}"


def _is_sum(text: str) -> bool:
    return "+" in text or "- " in text or text.startswith("-")


def _grouped(text: str) -> str:
    return f"({text})" if " " in text else text
