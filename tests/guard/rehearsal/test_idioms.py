from tests.guard.support import FIXTURES


def test_legal_idioms_run_and_each_illegal_one_is_refused_at_its_line(rehearse):
    done = rehearse((FIXTURES / "rehearsal" / "idioms.py").read_text(), prelude="")
    assert "ended early" not in done.err
    assert done.found == done.marked
