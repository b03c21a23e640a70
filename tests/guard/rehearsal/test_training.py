"""The checks of training give the same findings on the simulated GPU."""

import pytest

from tests.guard.support import FIXTURES

EVERY_FUNCTION = """
torch.set_default_device("cuda")
for function in [value for name, value in globals().items() if name[0] != "_"]:
    if getattr(function, "__module__", None) == "__main__":
        torch.manual_seed(0)
        try:
            function()
        except (RuntimeError, IndexError):
            pass
"""


@pytest.mark.parametrize("name", ["training", "graphs", "indices"])
def test_findings(rehearse, name):
    source = (FIXTURES / "rules" / f"{name}.py").read_text().replace('"cpu"', '"cuda"')
    done = rehearse(source + EVERY_FUNCTION, prelude="")
    assert done.found == done.marked, done.err
