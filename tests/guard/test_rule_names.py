"""An error of torch's gets the right rule, or none."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from runtime_guard import guard
from tests.guard.support import CUDA, codes

ones, tensor = torch.ones, torch.tensor


def rules_of(work, capsys):
    with pytest.raises((RuntimeError, ValueError, IndexError)), guard():
        work()
    return codes(capsys.readouterr().err)


@pytest.mark.parametrize("device", ["meta", CUDA])
@pytest.mark.parametrize(
    ("work", "rules"),
    [
        (lambda x: pack_padded_sequence(x, tensor([3, 2], device=x.device)), ["TNS205"]),
        (lambda x: pack_padded_sequence(x, tensor([[3, 2]])), ["TNS501"]),
        (lambda x: pack_padded_sequence(x, tensor([2, 3])), []),
        (lambda x: pack_padded_sequence(x, tensor([3, 0])), []),
        (lambda x: x[tensor([0.0])], ["TNS303"]),
        (lambda x: x[tensor([True, False])], ["TNS501"]),
        (lambda x: x + ones(4), ["TNS205"]),
    ],
)
def test_operands_on_two_devices(work, rules, device, capsys):
    assert rules_of(lambda: work(ones(3, 2, 4, device=device)), capsys) == rules


@pytest.mark.parametrize("device", [CUDA])
def test_a_message_that_names_devices_as_types(device, capsys):
    layer = torch.nn.Conv1d(1, 1, 1, device=device)
    assert rules_of(lambda: layer(ones(1, 1, 1)), capsys) == ["TNS205"]


@pytest.mark.parametrize(
    ("work", "rules"),
    [
        (lambda: F.binary_cross_entropy(tensor([2.0]), ones(1)), []),
        (lambda: F.binary_cross_entropy(tensor([0.5]), ones(2)), ["TNS501"]),
        (lambda: torch.normal(ones(2), -ones(2)), []),
        (lambda: ones(3).take(tensor([5])), ["TNS504"]),
        (lambda: torch.bincount(tensor([-1])), []),
        (lambda: torch.arange(0, 5, -1), []),
        (lambda: ones(2) @ ones(3), ["TNS501"]),
        (lambda: F.interpolate(ones(1, 1, 2)), []),
        (lambda: tensor(None), []),
    ],
)
def test_wrong_values_are_no_wrong_shapes(work, rules, capsys):
    assert rules_of(work, capsys) == rules
