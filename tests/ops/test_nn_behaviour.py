"""What the `torch.nn` rows must find, and must know, beyond never being wrong."""

import pytest
import torch
from torch import nn

from tensorlint.facts import shapes, sizes
from tensorlint.facts.devices import CPU, CUDA, some_gpu
from tensorlint.facts.dtypes import FLOAT16, FLOAT32, INT64
from tensorlint.facts.evidence import Basis
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.modes import Modes
from tensorlint.facts.shapes import CONTIGUOUS
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Seq, Unknown, tuple_of
from tensorlint.ops import tables
from tensorlint.ops.nn.distributions import FAMILIES
from tests.ops import conformance, networks
from tests.ops.conformance import facts_of, ordinary_argument
from tests.ops.networks import call_row


def floats(*shape, device=CPU, dtype=FLOAT32):
    return Tensor(Kind.TORCH, dtype, device, False, shape, CONTIGUOUS)


def labels(*shape):
    return torch.zeros(shape, dtype=torch.int64)


def arguments(text):
    return conformance.arguments_of(text, {"torch": torch, "rand": torch.rand, "labels": labels})


def call_layer(name, settings, *inputs, device=CPU, modes=Modes()):  # noqa: B008
    name = f"torch.nn.{name}"
    layer = tables.find(name)
    attributes, state = networks.attributes_of(layer, name, *arguments(settings))
    state = {k: v.but(device=device) if isinstance(v, Tensor) else v for k, v in state.items()}
    op = networks.forward_of(layer, {**attributes, **state, "training": Const(True)})
    return conformance.predict(op, name, inputs, modes=modes)


MISTAKES = [
    ("Linear", "3136, 8", "rand(2, 64, 7, 7)", "expects 3136 input features, but gets 7"),
    ("Linear", "3, 8", "rand(2, 3).double()", "float64 and float32"),
    ("Conv2d", "3, 8, 3", "rand(2, 9, 9, 3)", "expects 3 input channels, but gets 9"),
    ("Conv2d", "3, 8, 3", "rand(1, 3, 9, 9).byte()", "uint8 and float32"),
    ("Conv2d", "3, 8, 3", "rand(1, 1, 3, 9, 9)", "3 or 4 axes"),
    ("Conv1d", "4, 8, 5, groups=2", "rand(2, 4, 3)", "window of [5], which does not fit into [3]"),
    ("ConvTranspose2d", "4, 2, 2", "rand(2, 2, 3, 3)", "expects 4 input channels, but gets 2"),
    ("MaxPool2d", "2", "rand(2, 3, 1, 1)", "does not fit into [1, 1]"),
    ("BatchNorm1d", "8", "rand(2, 5, 8)", "expects 8 channels, but gets 5"),
    ("BatchNorm2d", "3", "rand(3, 4, 4)", "4 axes"),
    ("BatchNorm2d", "3", "rand(2, 3, 4, 4).double()", "float64 and float32"),
    ("LayerNorm", "8", "rand(2, 8, 5)", "ends in [8]"),
    ("GroupNorm", "2, 4", "rand(2, 6, 5)", "expects 4 channels, but gets 6"),
    ("Embedding", "5, 3", "rand(2)", "int64 or int32, but gets float32"),
    ("Softmax", "1", "labels(2, 3)", "floating-point tensor, but gets int64"),
    ("Upsample", "(4, 4)", "rand(3, 2, 2)", "4 axes"),
    ("Upsample", "4", "labels(1, 1, 2, 2)", "floating-point tensor, but gets int64"),
    ("PixelShuffle", "2", "rand(1, 6, 2, 2)", "channels that 4 divides"),
    ("GRU", "3, 4, batch_first=True", "rand(2, 5, 3), rand(2, 1, 4)", "of shape [1, 2, 4]"),
    ("GRU", "3, 4", "rand(5, 3), rand(1, 1, 4)", "of shape [1, 4]"),
    ("LSTM", "3, 4", "rand(5, 2, 3), (rand(1, 2, 4), rand(1, 3, 4))", "cell state"),
    ("LSTM", "3, 4", "rand(5, 2, 3), (rand(1, 2, 4).double(),) * 2", "float32 and float64"),
    ("LSTMCell", "3, 4", "rand(2, 5)", "expects 3 input features, but gets 5"),
    ("MultiheadAttention", "4, 2", "*[rand(5, 2, 4)] * 3, rand(5, 2) > 0", "of shape [2, 5]"),
    ("TransformerEncoderLayer", "4, 2", "rand(5, 2, 4), None, labels(2, 5)", "but gets int64"),
    ("CrossEntropyLoss", "", "rand(4, 3), rand(4)", "int64, but gets float32"),
    ("CrossEntropyLoss", "", "rand(4, 3), labels(4).int()", "int64, but gets int32"),
    ("CrossEntropyLoss", "", "rand(4, 3), labels(4, 1)", "of shape [4] for scores [4, 3]"),
    ("CrossEntropyLoss", "", "rand(4, 3), labels(4, 3)", "of shape [4] for scores [4, 3]"),
    ("CrossEntropyLoss", "", "rand(2, 5, 3), labels(2, 5)", "of shape [2, 3]"),
    ("CrossEntropyLoss", "rand(3).double()", "rand(4, 3), labels(4)", "float64 class weights"),
    ("NLLLoss", "rand(2)", "rand(4, 3), labels(4)", "class weights of shape [3]"),
    ("BCELoss", "", "rand(4), rand(4).double()", "float32 and float64"),
    ("BCEWithLogitsLoss", "", "rand(4, 1), rand(4)", "the input's shape [4, 1]"),
    ("BCEWithLogitsLoss", "", "rand(4), labels(4)", "floating-point target, but gets int64"),
    ("MSELoss", "", "rand(4, 3), rand(4)", "cannot broadcast [4, 3] with [4]"),
    ("HuberLoss", "", "rand(4, requires_grad=True), rand(4).double()", "backward pass"),
]


@pytest.mark.parametrize(("name", "settings", "inputs", "detail"), MISTAKES)
def test_common_mistake_is_foreseen(name, settings, inputs, detail):
    given = arguments(inputs)[0]
    failure = call_layer(name, settings, *map(facts_of, given))
    assert isinstance(failure, Failure) and failure.assumed is None
    assert detail in failure.detail
    positional, keywords = arguments(settings)
    with pytest.raises((RuntimeError, ValueError, AssertionError)):
        result = getattr(nn, name)(*positional, **keywords)(*given)
        if "backward" in detail:
            result.backward()


def test_a_loss_that_only_broadcasts_does_not_fail():
    assert call_layer("MSELoss", "reduction='none'", floats(4, 1), floats(4)).shape == (4, 4)


@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("Linear", "3, 4", [floats(2, 3)]),
        ("BatchNorm1d", "3", [floats(2, 3)]),
        ("Embedding", "3, 4", [floats(2, dtype=INT64)]),
        ("GRU", "3, 4", [floats(5, 2, 3, device=CUDA), floats(1, 2, 4)]),
        ("LSTMCell", "3, 4", [floats(2, 3, device=CUDA), tuple_of(floats(2, 4), floats(2, 4))]),
        ("TransformerEncoderLayer", "4, 2", [floats(5, 2, 4, device=CUDA), floats(5, 5)]),
        ("CrossEntropyLoss", "", [floats(4, 3, device=CUDA), floats(4, dtype=INT64)]),
    ],
)
def test_an_operand_left_on_the_cpu_fails(name, settings, inputs):
    failure = call_layer(name, settings, *inputs, device=CUDA)
    assert failure.fault is Fault.DEVICE
    assert [operand.device for operand in failure.operands] == [CPU, CUDA]


def test_class_weights_must_follow_the_scores():
    inputs = floats(4, 3, device=CUDA), floats(4, dtype=INT64, device=CUDA)
    assert call_layer("CrossEntropyLoss", "rand(3)", *inputs).fault is Fault.DEVICE
    assert call_layer("CrossEntropyLoss", "rand(3)", *inputs, device=CUDA).device is CUDA


def test_a_convolution_of_an_unknown_input_is_known():
    image = ordinary_argument("image", on_gpu=True)
    result = call_layer("Conv2d", "3, 8, 3", image, device=some_gpu(Basis.MODULE, "it is on a GPU"))
    assert (result.dtype, result.rank, result.shape[1], result.grad) == (FLOAT32, 4, 8, True)
    assert result.strides is CONTIGUOUS and result.assumed & Assumed.SHAPE


def test_symbolic_sizes_survive_halving_and_doubling():
    height = 2 * sizes.fresh()
    halved = call_layer("Conv1d", "3, 3, 3, 2, 1", floats(2, 3, height))
    assert call_layer("ConvTranspose1d", "3, 3, 4, 2, 1", halved).shape == (2, 3, height)


def test_an_unknown_padding_may_be_zero():
    padding = Seq("tuple", (Const(0), Unknown("an amount")))
    assert not sizes.differ(call_row("torch.nn.functional.pad", floats(5), padding).shape[0], 5)


def test_an_empty_grid_may_fit_a_batch_of_unknown_size():
    image, grid = floats(sizes.fresh(), 3, 4, 4), floats(0, 1, 0, 2)
    assert call_row("torch.nn.functional.grid_sample", image, grid).shape[1:] == (3, 1, 0)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_a_batch_first_output_is_transposed(name):
    output, _ = call_layer(name, "3, 4, batch_first=True", floats(2, 5, 3)).items
    assert (
        output.strides == getattr(nn, name)(3, 4, batch_first=True)(torch.rand(2, 5, 3))[0].stride()
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Conv2d", "3, 4, 2"), ("MaxPool2d", "2"), ("BatchNorm2d", "3"), ("Upsample", "5")],
)
def test_channels_last_is_kept(name, settings):
    image = torch.rand(2, 4, 6, 3).permute(0, 3, 1, 2)
    real = getattr(nn, name)(*arguments(settings)[0])(image)
    assert call_layer(name, settings, facts_of(image)).strides == real.stride()


def test_autocast_accepts_half_inputs():
    modes = Modes(autocast=True, autocast_dtype=FLOAT16, autocast_device="cuda")
    half = floats(2, 3, dtype=FLOAT16, device=CUDA)
    assert call_layer("Linear", "3, 4", half, device=CUDA).fault is Fault.DTYPE
    assert call_layer("Linear", "3, 4", half, device=CUDA, modes=modes).dtype is FLOAT16


def test_float_labels_for_scores_of_unknown_rank_are_only_suspect():
    scores = floats(*shapes.unknown(), 3)
    failure = call_layer("CrossEntropyLoss", "", scores, floats(sizes.fresh()))
    assert failure.fault is Fault.DTYPE and failure.assumed


def test_an_initialised_parameter_is_still_one():
    weight = facts_of(nn.Linear(2, 3).weight).but(is_parameter=True)
    result = call_row("torch.nn.init.xavier_uniform_", weight)
    assert result.grad and result.leaf and result.is_parameter


def distribution(name, real_arguments):
    positional, keywords = real_arguments
    named = {key: facts_of(value) for key, value in keywords.items()}
    claim = call_row(f"torch.distributions.{name}", *map(facts_of, positional), **named)
    return claim, getattr(torch.distributions, name)(*positional, **keywords, validate_args=False)


def assert_distribution(claim, real):
    def method(name, *given):
        return call_row(f"{claim.type}.{name}", claim, *map(facts_of, given))

    draw = real.sample((2,))
    calls = [("sample",), ("sample", (2,)), ("log_prob", draw), *[("rsample",)] * real.has_rsample]
    for name, *given in calls:
        result = method(name, *given)
        assert result.rank is not None and result.grad is not None
        conformance.assert_agrees(result, getattr(real, name)(*given))
    if not isinstance(real, torch.distributions.Poisson):
        conformance.assert_agrees(method("entropy"), real.entropy())


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
@pytest.mark.parametrize("grad", [False, True])
def test_distribution_agrees_with_torch(family, grad):
    names = {"torch": torch, "n": 2, "h": 3}
    names["real"] = lambda *shape: torch.full(shape, 0.4, requires_grad=grad)
    assert_distribution(*distribution(family.name, conformance.arguments_of(family.sample, names)))


def test_independent_and_kl_divergence_agree_with_torch():
    claim, real = distribution("Normal", arguments("rand(2, 3, requires_grad=True), 1.0"))
    divergence = call_row("torch.distributions.kl_divergence", claim, claim)
    assert divergence.grad
    conformance.assert_agrees(divergence, torch.distributions.kl_divergence(real, real))
    joint = call_row("torch.distributions.Independent", claim, Const(1))
    assert_distribution(joint, torch.distributions.Independent(real, 1))


@pytest.mark.parametrize(
    ("pattern", "lengths", "detail"),
    [
        ("b c h w -> b h w c", {}, "4 axes"),
        ("b n (h d) -> b h n d", {"h": Const(4)}, "a multiple of 4 for the axis (h d), but gets 6"),
    ],
)
def test_a_pattern_that_does_not_fit_fails(pattern, lengths, detail):
    assert detail in call_row("einops.rearrange", floats(2, 5, 6), Const(pattern), **lengths).detail


def test_rearrange_gives_a_permuted_view():
    result = call_row("einops.rearrange", floats(2, 3, 4, 5), Const("b c h w -> b (h w) c"))
    assert (result.shape, result.strides) == ((2, 20, 3), (60, 1, 20))
