"""What the torch rows must know or refuse: rows that say nothing would agree with torch too."""

import pytest
import torch

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU, CUDA
from tensorlint.facts.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT8
from tensorlint.facts.evidence import Basis
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import Cut
from tensorlint.facts.modes import Modes
from tensorlint.facts.tensor import Kind
from tensorlint.facts.values import Unknown
from tests.ops.traced import argument, call, tensor

B, T, D, K = map(sizes.atom, "BTDK")
HALF = Modes(autocast=True, autocast_dtype=FLOAT16, autocast_device="cuda")


def gpu(*shape, **facets):
    return tensor(*shape, device=CUDA, **facets)


def weights(*shape, **facets):
    return tensor(*shape, grad=True, leaf=True, **facets)


def named(name):
    return Unknown("a test", name=name)


FAULTS = {
    Fault.DEVICE: [
        lambda: gpu(3) + tensor(3),
        lambda: gpu() * tensor(3),
        lambda: gpu(2, 3) @ tensor(3, 2),
        lambda: call("torch.cat", [gpu(3), tensor(3)]),
        lambda: gpu(3).masked_fill(tensor(3, dtype=BOOL), 0),
        lambda: tensor(3)[gpu(2, dtype=INT64)],
        lambda: tensor().__iadd__(gpu()),
    ],
    Fault.DTYPE: [
        lambda: tensor(2, 3, dtype=FLOAT64) @ tensor(3, 2),
        lambda: tensor(3, dtype=BOOL).mean(),
        lambda: tensor(3)[tensor(2)],
        lambda: tensor(3, dtype=UINT8).div_(255),
        lambda: call("torch.einsum", "ij,jk->ik", tensor(B, D, dtype=FLOAT16), tensor(D, T)),
    ],
    Fault.SHAPE: [
        lambda: tensor(B, 4 * D) + tensor(2 * D),
        lambda: tensor(B, 10).view(B, -1, 7),
        lambda: argument().reshape(-1, -1, 6),
        lambda: tensor(B, 4 * D) @ tensor(2 * D, D),
        lambda: call("torch.stack", [tensor(5, D), tensor(7, D)]),
        lambda: tensor(B, 2).item(),
        lambda: tensor(B, T, D).t(),
        lambda: tensor(B, 1).add_(tensor(B, 4)),
    ],
    Fault.NUMPY: [
        lambda: weights(3).numpy(),
        lambda: gpu(3).numpy(),
        lambda: tensor(3, dtype=BFLOAT16).numpy(),
        lambda: gpu(3) * tensor(3, kind=Kind.NUMPY),
    ],
    Fault.NEGATIVE_STRIDE: [
        lambda: tensor(3)[::-1],
        lambda: call("torch.from_numpy", tensor(3, kind=Kind.NUMPY, flipped=True)),
    ],
    Fault.BOOL_ARITHMETIC: [lambda: call("torch.Tensor.__sub__", 1, argument() == 0)],
    Fault.LEAF_IN_PLACE: [lambda: weights(3).add_(1), lambda: weights(3, 2)[0].zero_()],
    Fault.OVERLAP: [lambda: tensor(1).expand(3).add_(1)],
    Fault.SCALAR_OVERFLOW: [lambda: tensor(3, dtype=FLOAT16).masked_fill(argument(), -1e9)],
}


@pytest.mark.parametrize(
    ("fault", "action"), [(fault, action) for fault in FAULTS for action in FAULTS[fault]]
)
def test_failure_is_foreseen(fault, action):
    with pytest.raises(Failure) as raised:
        action()
    assert raised.value.fault is fault


@pytest.mark.parametrize(
    ("action", "facts"),
    [
        (lambda: gpu(3) * tensor(), "float32[3] on cuda"),
        (lambda: gpu(3)[tensor(2, dtype=INT64)], "float32[2] on cuda"),
        (lambda: gpu(3).copy_(tensor(3)), "float32[3] on cuda"),
        (lambda: tensor() + argument(), "?[...]"),
        (lambda: tensor(B, 1) + tensor(T), "float32[B, T] on cpu"),
        (lambda: gpu(B, T, D) * argument(), "?[B, T, D] on cuda"),
        (lambda: tensor(B, D, dtype=FLOAT64) * argument(), "float64[..., B, D] on cpu"),
        (lambda: tensor(3) * tensor(dtype=FLOAT64), "float32[3] on cpu"),
        (lambda: argument() @ tensor(D, 4), "float32[..., 4] on cpu"),
        (lambda: gpu(B, D, modes=HALF) @ gpu(D, 4, dtype=FLOAT16), "float16[B, 4] on cuda"),
        (lambda: gpu(B, dtype=FLOAT16, modes=HALF).sum(), "float32[] on cuda"),
        (lambda: tensor(B, T, D).view(B, -1), "float32[B, D * T] on cpu"),
        (lambda: tensor(B, T - 2, D - 2).view(-1, T - 2), "float32[B * D - 2 * B, T - 2] on cpu"),
        (lambda: call("torch.cat", [tensor(B, D), tensor(B, D)], -1), "float32[B, 2 * D] on cpu"),
        (lambda: tensor(K).view(B + 1, T + 1, D + 1), "float32[B + 1, T + 1, D + 1] on cpu"),
        (lambda: (x := tensor(B, D)) / x[:, 3:], "float32[B, D] on cpu"),
        (lambda: tensor(B, T)[:, None, 1:], "float32[B, 1, T - 1] on cpu"),
        (lambda: tensor(3).to(named("self.device")), "float32[3]"),
        (lambda: gpu(3).to(named("x.dtype")), "?[3] on cuda"),
        (lambda: tensor(3).to(named("other")), "?[3]"),
        (lambda: gpu(3).type(torch.LongTensor), "int64[3] on cpu"),
        (lambda: weights(3).detach().add_(1), "float32[3] on cpu"),
        (lambda: weights(3, modes=Modes(grad=False)).numpy(), "ndarray float32[3]"),
    ],
)
def test_result_is_known(action, facts):
    assert repr(action().facts) == facts


def test_a_variable_called_device_may_be_a_gpu():
    assert tensor(3).to(named("device")).facts.device.assumed.basis is Basis.NAME


def test_a_cast_that_changes_nothing_shares_memory():
    x = tensor(3)
    assert x.to(CPU, FLOAT32).facts.base is x.facts
    assert x.double().facts.base is None


def test_channels_last_survives_arithmetic():
    x = tensor(B, 3, T, D).to(memory_format=torch.channels_last) * 2
    assert x.facts.strides == (3 * T * D, 1, 3 * D, 3)
    assert x.contiguous().facts.strides is shapes.CONTIGUOUS


@pytest.mark.parametrize(
    ("action", "limits"),
    [
        (lambda: call("torch.arange", 2, 11, 4), (2, 10, True)),
        (lambda: call("torch.tensor", [100, 300]).float(), (100, 300, True)),
        (lambda: call("torch.rand", 3) * 2 - 1, (-1, 1, True)),
        (lambda: tensor(3, dtype=UINT8).float() / 255, (0, 1, False)),
        (lambda: tensor(3).clamp(0, 6), (0, 6, False)),
        (lambda: call("torch.zeros", 3).__setitem__(0, 9), (0, 9, False)),
        (lambda: call("torch.tensor", [100, 300]).byte(), None),
    ],
)
def test_bounds(action, limits):
    assert action().facts.bounds == limits


def test_as_tensor_cuts_the_gradient_only_of_data():
    assert call("torch.as_tensor", weights(3)).facts.grad
    assert call("torch.as_tensor", [weights()]).facts.origin.cut is Cut.REBUILT
