"""A file cannot be read or parsed, so nothing in it was checked.

A linter that skipped such a file in silence would pass it as clean. The message names the cause: a
syntax error, an encoding that Python would reject (UTF-16, bytes that are not UTF-8 and have no
`# coding:` line, NUL bytes), a notebook that is not valid JSON, a missing permission, or a passed
limit of size or nesting. The other files are still checked.

    loss = criterion(model(x), y  # expect: TNS001

Mend the file, or list it under `extend-exclude` if it is not meant to be Python:

    loss = criterion(model(x), y)

The rule stays on whatever `select` says; only `ignore` turns it off. Only a file's first fault is
reported. Under flake8 a syntax error is flake8's own E999 instead.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS001", "unreadable-file")
