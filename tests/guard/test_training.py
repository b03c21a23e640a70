"""The guard watching whole loops. fixtures/guard/rules/training.py has the faulty ones."""

import gc
import inspect
import json

import pytest
import torch

from runtime_guard import guard
from tests.guard.support import FIXTURES, expected, load, summarised

pytestmark = pytest.mark.filterwarnings("ignore")

CORRECT = {
    name: function
    for name, function in vars(load(FIXTURES / "correct_training.py")).items()
    if inspect.isfunction(function) and name[0] != "_"
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_training_gets_no_finding_and_stays_bit_identical(name, capsys):
    def train():
        torch.manual_seed(0)
        state = CORRECT[name]().state_dict().values()
        return [tensor.tolist() for tensor in (*state, torch.get_rng_state())]

    assert guard()(train)() == train()
    stderr = capsys.readouterr().err
    assert "TNS" not in stderr and "internal error" not in stderr, stderr


@pytest.mark.frameworks
def test_loops_that_a_framework_owns(python, tmp_path):
    program = FIXTURES / "frameworks.py"
    done = python(program, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    due = expected(program.read_text().splitlines())
    for name, (plain, correct, faulty) in reversed(json.loads(done.stdout).items()):
        first = int(name.partition(":")[2])
        assert correct[0] == plain[0] and "TNS" not in correct[1], correct[1]
        assert summarised(faulty[1]) == [mark for mark in due if mark[0] > first], faulty[1]
        assert "internal error" not in correct[1] + faulty[1]
        due = [mark for mark in due if mark[0] < first]
    assert not due


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("graphs.output_written_through_a_view", "which `sigmoid` at "),
        ("graphs.step_between_two_passes", "this step changes `Sequential.1.weight`"),
        ("graphs.state_carried_with_its_graph", "it is used again here"),
        ("training.layers_in_plain_containers", "`_Holder.extra['layers'][0].weight` gets"),
        ("training.half_precision_weights", "100% of `Sequential."),
        ("training.cleared_for_each_micro_batch", "2 of the 3 backward passes"),
        ("indices.labels_from_one", "the label 2, but there are 2 classes, numbered 0 to 1"),
        ("quantized.narrow_integers_leave_their_range", "int8 `add` wrapped around: -256 became 0"),
    ],
)
def test_a_finding_names_the_cause(case, words, capsys):
    file, name = case.split(".")
    function = getattr(load(FIXTURES / "rules" / f"{file}.py"), name)
    torch.manual_seed(0)
    notes = []
    try:
        guard()(function)()
    except (RuntimeError, IndexError) as error:
        notes = error.__notes__
    assert words in (notes[0] if notes else capsys.readouterr().err)


def test_what_the_guard_remembers_does_not_grow_with_the_steps():
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout(), torch.nn.Linear(2, 2))
    optimizer, x = torch.optim.SGD(net[0].parameters(), lr=0.1), torch.ones(2)

    def objects_after(steps):
        for _ in range(steps):
            with torch.no_grad():
                net(x)
            net.zero_grad()
            net(x).sum().backward()
            optimizer.step()
        gc.collect()
        return len(gc.get_objects())

    with guard():
        early = objects_after(40)
        assert objects_after(256) - early < 50
