"""One mistake gives one finding, and turning a rule off hides no other."""

import textwrap

import pytest

from tests.analysis.support import DEFAULT_CODES, IMPORTS, assert_expected, findings_of

MISTAKES = {
    ("TNS206", "TNS205"): """
        x = torch.zeros(3)
        x.to("cuda")
        y = x + torch.ones(3, device="cuda")
    """,
    ("TNS206", "TNS303"): """
        x = torch.arange(3)
        x.float()
        y = x.mean()
    """,
    ("TNS302", "TNS303"): """
        y = nn.Linear(4, 2)(torch.from_numpy(np.zeros((3, 4))))
    """,
    ("TNS401", "TNS402"): """
        nn.Linear(4, 1)(torch.randn(8, 4)).long().float().mean().backward()
    """,
    ("TNS503", "TNS501"): """
        y = nn.Linear(12, 2)(torch.flatten(torch.randn(8, 3, 4)))
    """,
}


def codes(code, selected):
    return [f.code for f in findings_of(IMPORTS + textwrap.dedent(code), codes=selected)]


@pytest.mark.parametrize(("cause", "symptom"), MISTAKES)
def test_a_symptom_is_reported_only_when_its_cause_is_not(cause, symptom):
    program = MISTAKES[cause, symptom]
    assert codes(program, DEFAULT_CODES) == [cause]
    assert codes(program, DEFAULT_CODES - {cause}) == [symptom]


def test_a_tensor_left_behind_is_reported_where_it_first_fails_on_each_path():
    assert_expected("""
        def run(flag):
            x, host, other = torch.ones(3).cuda(), torch.ones(3), torch.ones(3)
            a = x + host  # expect: TNS205
            b = x * host
            if flag:
                return x + other  # expect: TNS205
            return x - other  # expect: TNS205
    """)
