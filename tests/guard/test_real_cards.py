"""Device-side asserts, streams, forks and slices: on the stand-in always, and on CUDA if there."""

import inspect
import json

import pytest
import torch

from runtime_guard import guard
from tests.guard.support import FIXTURES, ON_CUDA, codes, expected, load, summarised

SCENARIOS = FIXTURES / "real_cards.py"
scenarios = load(SCENARIOS)


def due(function):
    return expected(*inspect.getsourcelines(function))


def assert_survived(name, stderr):
    assert summarised(stderr) == due(scenarios.FATAL[name]), stderr
    assert "device-side assert" in stderr.partition("raised:")[2]
    assert "internal error" not in stderr


def test_on_the_stand_in(python):
    done = python(SCENARIOS)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)

    for name in scenarios.FATAL:
        assert_survived(name, results[f"{name} with streams"])
        if name != "wrapped_label":
            assert_survived(name, results[f"{name} without streams"])
    assert "not checked in full" in results["wrapped_label without streams"]
    assert_survived("wrapped_label", results["wrapped_label after a wait"])
    assert results["reads in ten steps with streams"] == 10
    assert results["waits"] == [0, 1, 0]
    assert summarised(results["slices"]) == due(scenarios.slices)
    assert codes(results["without float64"]) == ["TNS304", "TNS603"]
    assert "9007199254740993 became" in results["without float64"]
    assert results["freed after a fork"] is False


def test_slices_on_the_cpu():
    assert summarised(scenarios.reported(scenarios.slices, "cpu")) == due(scenarios.slices)


class TestCuda:
    pytestmark = ON_CUDA

    @pytest.mark.card
    @pytest.mark.parametrize("name", scenarios.FATAL)
    def test_the_cause_is_named_after_a_device_side_assert(self, python, name):
        done = python(SCENARIOS, name)
        assert_survived(name, done.stdout)
        assert done.returncode == 0, done.stderr

    @pytest.mark.card
    def test_a_bad_index_is_named_before_the_kernel_asserts(self, python):
        output = python(SCENARIOS, "wrapped_label", "wait").stdout
        assert_survived("wrapped_label", output)
        assert output.index("TNS504") < output.index("ended the device's context")

    def test_slices(self):
        assert summarised(scenarios.reported(scenarios.slices, "cuda")) == due(scenarios.slices)

    def test_an_op_that_may_assert_does_not_wait(self, capsys):
        scores, labels = torch.ones(2, 3).cuda(), torch.zeros(2).long().cuda()
        with guard(index_wait=False):
            torch.cuda.set_sync_debug_mode("error")
            try:
                torch.nn.functional.cross_entropy(scores * 2, labels)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        assert capsys.readouterr().err == ""

    @pytest.mark.card
    def test_a_read_waits_only_for_the_streams_that_it_measured_on(self, capsys):
        x, side, busy = torch.zeros(2).cuda(), torch.cuda.Stream(), torch.cuda.Stream()

        @guard()
        def measure_on_the_side(cycles):
            with torch.cuda.stream(side):
                torch.cuda._sleep(cycles)
                x.log()

        measure_on_the_side(1)  # loading a kernel waits for the whole device
        torch.cuda._sleep(1)
        torch.cuda.synchronize()
        with torch.cuda.stream(busy):
            torch.cuda._sleep(4 * 10**9)  # seconds, like a receive that nobody has answered
        with guard():
            measure_on_the_side(10**8)
        assert not busy.query()
        assert codes(capsys.readouterr().err) == ["TNS603"]
