"""A suppression comment hides nothing, or names a rule that does not exist.

A comment that outlives its finding hides the next real one on that line, and a mistyped name never
hid anything:

    def flatten(x):
        return x.reshape(-1)  # tensorlint: ignore[view-noncontiguous]  # expect: TNS002

The fix removes the idle entries, and keeps other linters' codes and any reason that follows:

    def flatten(x):
        return x.reshape(-1)

A bare `noqa` is never reported, since it may be meant for another linter. A suppression of a rule
that is turned off counts as used if the rule would report there. The linter cannot tell what the
runtime guard will find: it skips rules that only the guard reports, and any other comment meant
for the guard needs `TNS002` added to its list.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS002", "unused-suppression", opt_in=True, fixable=True)
