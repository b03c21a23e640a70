"""A summary fills in the start of an entry point and the result of an unfollowed call."""

import pytest

from tensorlint.facts import dtypes
from tensorlint.facts.devices import ANY_GPU
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Kind
from tensorlint.library.machine import CONTRACTS, Summaries
from tests.analysis.support import assert_expected, facts

WHY = Evidence(Basis.USUAL_CASE, "the contract holds")
IMAGES = Sketch(WHY, Kind.TORCH, dtypes.FLOAT32, ANY_GPU, shape=("batch", 3, 8, 8))


class Contract(Summaries):
    def of_entry(self, vm, function, instance):
        return {
            "on_batch": Summary({0: Sketch(WHY, device=ANY_GPU)}),
            "on_end": Summary(modes={"grad": False}),
        }.get(function.node.name)

    def of_call(self, vm, callee, arguments, site):
        return Summary(result=Sketch(WHY, items=(IMAGES, None))) if callee == "zoo.read" else None


@pytest.fixture(autouse=True)
def contract():
    CONTRACTS.append(Contract())
    yield
    CONTRACTS.pop()


def test_arguments_and_modes_of_an_entry_point():
    assert_expected("""
        def on_batch(batch):
            return batch["x"] + torch.ones(3, 3)  # expect: TNS205 warning
        def on_other(batch):
            return batch["x"] + torch.ones(3, 3)
        def on_end():
            return (torch.ones(2, requires_grad=True) * 2).numpy()
        def on_start():
            return (torch.ones(2, requires_grad=True) * 2).numpy()  # expect: TNS201
    """)


def test_result_of_a_call_that_is_not_followed():
    known = facts("import zoo; x, y = zoo.read(); z = zoo.other()")
    assert known["x"].startswith("float32[batch, 3, 8, 8] on a GPU")
    assert known["z"].startswith("unknown")
