import pytest

from tensorlint.engine.document import Script
from tensorlint.server.actions import noqa
from tensorlint.suppression import Suppressions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = f()  \n", "x = f()  # noqa: TNS101\n"),
        ("x = f()  # why", "x = f()  # why  # noqa: TNS101"),
        ("x = f()  # noqa: E501  # why\n", "x = f()  # noqa: E501, TNS101  # why\n"),
        ("x = f(\n)\n", "x = f(  # noqa: TNS101\n)\n"),
        ("x = f() + \\\n  1\n", "x = f() + \\\n  1  # noqa: TNS101\n"),
        ("x = f('''\n''')\n", "x = f('''\n''')  # noqa: TNS101\n"),
    ],
)
def test_noqa_goes_where_flake8_reads_it(text, expected):
    assert Script("a.py", text.encode()).with_edits([noqa("TNS101", 1, text)]).decode() == expected
    assert Suppressions(expected).flake8_hides("TNS101", 1)
