"""Every rule, found by walking the family folders of this package."""

from __future__ import annotations

import importlib
import os
from functools import cache

from tensorlint.rules._core.rule import Rule


@cache
def all_rules() -> tuple[Rule, ...]:
    """The rules in order of code. A module whose name starts with `_` holds shared helpers."""
    root = os.path.dirname(__file__)
    rules = []
    for family in os.scandir(root):
        if not family.is_dir() or family.name.startswith("_"):
            continue
        for filename in os.listdir(family.path):
            stem, extension = os.path.splitext(filename)
            if extension == ".py" and not stem.startswith("_"):
                module = importlib.import_module(f"{__package__}.{family.name}.{stem}")
                rule: Rule = module.RULE
                rule.page = (module.__doc__ or "").strip()
                rules.append(rule)
    return tuple(sorted(rules, key=lambda rule: rule.code))


def find_rule(code_or_name: str) -> Rule | None:
    return _by_code_and_name().get(code_or_name.lower())


@cache
def _by_code_and_name() -> dict[str, Rule]:
    return {key.lower(): rule for rule in all_rules() for key in (rule.code, rule.name)}
