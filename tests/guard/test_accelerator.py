"""The queued path: on a stand-in for a GPU always, and on CUDA where there is one."""

import contextlib
import inspect
import json
import warnings

import pytest
import torch

from runtime_guard import GuardError, guard
from tests.guard.support import FIXTURES, ON_CUDA, codes, expected, load, summarised

SCENARIOS = FIXTURES / "accelerator.py"
scenarios = load(SCENARIOS)
FAULTS = expected(*inspect.getsourcelines(scenarios.faults))
TRAINING_FAULTS = expected(*inspect.getsourcelines(scenarios.faulty_training))
INDEX_CASES = {
    name: (case, expected(*inspect.getsourcelines(case)))
    for name, case in vars(load(FIXTURES / "rules" / "indices.py")).items()
    if inspect.isfunction(case) and name[0] != "_"
}


def error_of(attempt):
    try:
        attempt()
    except Exception as error:
        return error


def test_on_a_second_device(python):
    done = python(SCENARIOS)
    assert done.returncode == 0, done.stderr
    assert "internal error" not in done.stderr
    results = json.loads(done.stdout)

    unguarded = results["reads unguarded"]  # each figure is for ten steps
    assert results["reads without values"] == unguarded
    assert results["reads with values"] == unguarded + 10
    assert results["reads every 5"] == unguarded + 2
    assert results["reads with indices"] == unguarded + 20  # one op of each step takes labels
    (plain_reads, _), (reads, stderr) = results["training"]
    assert (reads, summarised(stderr)) == (plain_reads + 10, TRAINING_FAULTS), stderr
    found = {name: list(map(tuple, found)) for name, found in results["indices"].items()}
    assert found == {name: due for name, (_, due) in INDEX_CASES.items()}

    assert summarised(results["faults"]) == FAULTS
    assert results["offload"] == ""
    assert results["strict"] == "TNS301"
    assert results["weights"][0] == results["weights"][1]
    assert results["scaled"][0] == results["scaled"][1]
    assert results["scaled"][0][0] < 2**20

    assert results["ops in capture"][0] == results["ops in capture"][1]
    assert "skipped values of graph-captured tensors" in results["capture"]
    assert "TNS205" in results["note"] and "on npu:0; made by `to`" in results["note"]


class TestCuda:
    pytestmark = ON_CUDA
    device = torch.device("cuda")

    def test_queued_checks_find_the_faults(self):
        assert summarised(scenarios.reported(scenarios.faults, self.device)) == FAULTS

    @pytest.mark.parametrize("scaled", [False, True])
    def test_training_is_unchanged(self, scaled):
        def train():
            scaler = torch.amp.GradScaler(init_scale=2.0**20) if scaled else None
            return scenarios.weights(scenarios.train(self.device, 8, scaler))

        assert guard(dtype=torch.float32, device="cuda", strict=True)(train)() == train()

    def test_nothing_waits_within_a_step(self, capsys):
        layer = torch.nn.Linear(4, 4).cuda()
        pixels = torch.ones(2, 4, dtype=torch.uint8).cuda()
        with guard(dtype=torch.float32, device="cuda", contiguous=True):
            torch.cuda.set_sync_debug_mode("error")
            try:
                layer((pixels - 2).float()).square().mean().backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")
        stderr = capsys.readouterr().err
        assert codes(stderr) == ["TNS301"] and "internal error" not in stderr

    @pytest.mark.card
    def test_the_checks_of_training_wait_once_a_step(self, capsys):
        def waits(manager):
            with manager, warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                steps = scenarios.faulty_training(self.device)
                next(steps)
                torch.cuda.set_sync_debug_mode("warn")
                try:
                    list(steps)
                finally:
                    torch.cuda.set_sync_debug_mode("default")
                return sum("called a synchronizing" in str(each.message) for each in caught)

        plain = waits(contextlib.nullcontext())
        assert waits(guard(index_wait=False)) == plain + 10
        assert summarised(capsys.readouterr().err) == TRAINING_FAULTS
        assert waits(guard()) == plain + 30  # two ops of each step take labels

    @pytest.mark.card
    @pytest.mark.parametrize("name", INDEX_CASES)
    def test_strict_stops_a_bad_index_before_its_kernel(self, name):
        case, due = INDEX_CASES[name]
        found = []
        try:
            guard(strict=True)(case)(self.device)
        except GuardError as error:
            found = [(error.finding.span.line, error.finding.code)]
        assert found == due
        assert torch.ones(1, device=self.device).item() == 1  # the context is alive

    def test_copies_under_way_are_not_read(self):
        assert scenarios.reported(scenarios.offload, self.device, torch.cuda.synchronize) == ""

    @pytest.mark.card
    def test_graph_capture(self, capsys):
        x, graph = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph()
        with guard():
            x * 2
            with torch.cuda.graph(graph):
                y = x * 2
            x.fill_(3)
            graph.replay()
        assert y.tolist() == [6, 6]
        assert "graph-captured" in capsys.readouterr().err

    def test_errors_and_contracts(self, capsys):
        x = torch.ones(2, device="cuda")
        with guard(device="cuda"):
            assert isinstance(error_of(lambda: x.numpy()), TypeError)
            assert isinstance(error_of(lambda: x + torch.ones(2)), RuntimeError)
            with pytest.raises(GuardError):
                x @ torch.ones(2)
        assert codes(capsys.readouterr().err) == ["TNS202", "TNS205", "TNS010"]
