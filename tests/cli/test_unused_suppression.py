from pathlib import Path

import pytest

from tests.cli.support import BAD, GOOD, commented, write


@pytest.mark.parametrize(
    ("source", "comment", "remains"),
    [
        (GOOD, "# noqa: TNS101", None),
        (GOOD, "# tensorlint: ignore", None),
        (BAD, "# tensorlint: ignore[TNS101, uint8-wraparound]", "# tensorlint: ignore[TNS101]"),
        (GOOD, "# noqa: E501,TNS101, F401", "# noqa: E501, F401"),
        (GOOD, "# noqa: TNS1 it was needed once", "# it was needed once"),
        (GOOD, "# type: ignore  # noqa: TNS101  # why", "# type: ignore  # why"),
    ],
)
def test_idle_entries_are_reported_and_removed(check, source, comment, remains):
    write({"a.py": commented(source, comment)})
    assert check().json == []
    assert check("--extend-select", "TNS002").places == [("a.py", 5, "TNS002")]
    assert check("--extend-select", "TNS002", "--fix").status == 0
    assert Path("a.py").read_text() == (commented(source, remains) if remains else source)


@pytest.mark.parametrize(
    "source",
    [
        commented(BAD, "# noqa: TNS101"),
        commented(BAD, "# tensorlint: ignore"),
        "# tensorlint: noqa: TNS101\n" + BAD,
        commented(GOOD, "# noqa"),
        commented(BAD, "# noqa: uint8-wraparound"),
        commented(GOOD, "# noqa: E501"),
        commented(GOOD, "# noqa: TNS603"),
        commented(GOOD, "# noqa: TNS101, TNS002"),
        GOOD + "text = '# noqa: TNS101'\n",
    ],
)
def test_quiet_where_the_comment_may_be_needed(check, source):
    write({"a.py": source})
    assert check("--select", "TNS002").json == []


def test_a_mistyped_name_gets_its_likely_spelling_and_no_fix(check):
    write({"a.py": commented(GOOD, "# tensorlint: ignore[view-noncontigous]")})
    (finding,) = check("--select", "TNS002").json
    assert "did you mean `view-noncontiguous`" in finding["message"]
    assert finding["fix"] is None
