"""Twins come back from their diffs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.programs import diff_between, patched

LINES = st.sampled_from(["x = 1\n", "y = 2\n", "\n", "-x\n", "+x\n", "@@ -1 +1 @@\n"])
TEXTS = st.lists(LINES).map("".join)


@settings(derandomize=True)
@given(TEXTS, TEXTS)
def test_a_diff_rebuilds_its_twin(bad, good):
    assert patched(bad, diff_between(bad, good)) == good


def test_a_diff_that_no_longer_fits_is_refused():
    with pytest.raises(ValueError, match="line 1"):
        patched("import torch\nx = 1\n", diff_between("x = 1\n", "x = 2\n"))
