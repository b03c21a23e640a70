import io
import tokenize

import pytest
from flake8.violation import Violation
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorlint.suppression import Suppressions

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def hidden_lines(text):
    suppressions = Suppressions(text)
    lines = range(1, len(text.splitlines()) + 1)
    return [line for line in lines if suppressions.hides("TNS101", "view-noncontiguous", line)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a\nb  #NOQA\nc", [2]),
        ("a\r\nb  # noqa:tns1\rc", [2]),
        ("a  # noqa: view-noncontiguous", [1]),
        ("a  # noqa: E501 view-noncontiguous is fine", []),
        ("a  # noqa: TNS1010", []),
        ("a  # type: ignore  # tensorlint: ignore[TNS2, view-noncontiguous] why", [1]),
        ("a  # tensorlint: ignore", [1]),
        ("a  # tensorlint: ignore[]", []),
        ("a  # tensorlint: ignore[TNS101", []),
        ("a  # tensorlint: ignored", []),
        ("a = '# noqa'", [1]),
        ("a = '# tensorlint: ignore'", []),
        ("a  # noqa:E501x", []),
        ("a\n  b = 'open\n c  # tensorlint: ignore\n'''", [3]),
        ("a = 'it\\'s'  # it's  # noqa", [1]),
        ("f(a,\n  b)  # noqa", [2]),
        ("a = b + \\\n  c  # noqa\nd", [1, 2]),
        ('z\nf(a, """\n# noqa\n""")  # noqa', [2, 3, 4]),
        ("a\n# flake8: noqa\nb", [1, 2, 3]),
        ("# tensorlint: noqa: TNS101\nb", [1, 2]),
        ("# tensorlint: noqa: TNS201\nb", []),
        ("a  # flake8: noqa\nb", []),
        ("# ruff: noqa\nb", []),
    ],
)
def test_what_a_comment_hides(text, lines):
    assert hidden_lines(text) == lines


@seeded
@given(
    st.sampled_from(["noqa", "NOQA", "NoQA"]),
    st.sampled_from([":", ": "]),
    st.lists(st.sampled_from(["TNS101", "TNS1", "TNS10", "TNS201", "E501", "T1"]), max_size=3),
    st.sampled_from([",", ", ", " "]),
    st.sampled_from(["", " why", "  # more", ","]),
)
def test_noqa_means_what_it_means_to_flake8(word, colon, codes, comma, rest):
    line = f"x = 1  # {word}{colon * bool(codes)}{comma.join(codes)}{rest}"
    theirs = Violation("TNS101", "a.py", 1, 1, "", line).is_inline_ignored(disable_noqa=False)
    assert bool(hidden_lines(line)) == theirs


@seeded
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["# noqa", "'", '"', "\\", "\n", " "])).map("".join),
            st.sampled_from(["'", '"', "'''", '"""']),
            st.sampled_from(["", "  # noqa", "  # it's", '  # """']),
        )
    )
)
def test_comments_are_those_that_python_sees(statements):
    text = ""
    for content, quote, comment in statements:
        content = content.replace("\\", "\\\\").replace(quote[0], f"\\{quote[0]}")
        content = content if len(quote) == 3 else content.replace("\n", "\\\n")
        text += f"x = {quote}{content}{quote}{comment}\n"
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    expected = [(t.start[0], t.start[1] + 1) for t in tokens if t.string == "# noqa"]
    assert [directive.span[:2] for directive in Suppressions(text).directives] == expected
