"""`--precision-report`, and the memory that it and the cast check take."""

import pytest
import torch

from runtime_guard import guard
from runtime_guard._report.int8 import Int8Report
from runtime_guard._report.tally import Tally
from tests.guard.support import CUDA, extra_bytes

FINE = "float16 holds every"
MODULE = """
    import torch, torch.nn.functional as F
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("floor", torch.tensor([{small}]))
        def forward(self, x):
            small, large = {small}, {large}
            return {expression}
    x = torch.ones(200, 2)
    x[0] = {small}
    Block()(x[1:] if "x[0]" not in {expression!r} else x)
"""


def test_precision_report(run):
    done = run(
        """
        import torch
        class Gain(torch.nn.Module):
            def __init__(self, factor):
                super().__init__()
                self.factor = factor
            def forward(self, x):
                return x * self.factor
        model = torch.nn.Sequential(Gain(1), Gain(1e5), Gain(1e-9))
        x = torch.tensor([0.0, 0.5, 1 + 2**-9, -1 - 2**-12], requires_grad=True)
        model(x).sum().backward()
        """,
        "--precision-report",
    )
    rows = {tuple(cells[:2]): cells[2:] for cells in map(str.split, done.err.splitlines())}
    x = torch.tensor([0.0, 0.5, 1 + 2**-9, -1 - 2**-12])
    errors = [torch.tensor(lost).norm() / x.norm() for lost in ([2**-9, 2**-12], [2**-12])]
    assert rows["0", "output"] == ["-1", "1", "0.5", "0%", "0%", *(f"{e:.1e}" for e in errors)]
    assert rows["1", "output"][3:5] == ["50%", "0%"]
    assert rows["1", "gradient"][:5] == ["1e-09", "1e-09", "1e-09", "0%", "100%"]
    assert "float16 overflows in 1:" in done.err
    assert "flushes over 1% of gradients in 1:" in done.err
    assert done.status == 0


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("x / x.norm(dim=-1, keepdim=True).clamp(min=small)", "constant 1e-12 of `clamp`"),
        ("F.normalize(x, eps=small)", "constant 1e-12 of `normalize`"),
        ("F.layer_norm(x, (2,), eps=small)", "constant 1e-12 of `layer_norm`"),
        ("x.masked_fill(x < 0, -large).softmax(1)", "-1e+09 of `masked_fill` at train.py:8"),
        ("x + self.floor", "operand 2 of `add`"),
        ("x + torch.tensor(small)", "the result of `tensor`"),
        ("(x * large**0.5).square().sqrt() / large**0.5", "the result of `square`"),
        ("(x * small**0.5).square().sqrt()", "100% of the result of `square`"),
        ("x.log() + x[0].numel()", "0.5% of the argument of `log`"),
    ],
)
def test_float16_is_not_called_fine_if_something_inside_a_module_does_not_fit(
    run, expression, words
):
    done = run(MODULE.format(expression=expression, small=1e-12, large=1e9), "--precision-report")
    assert words in done.err and FINE not in done.err
    done = run(MODULE.format(expression=expression, small=1e-3, large=1e3), "--precision-report")
    assert FINE in done.err and "internal error" not in done.err


@pytest.mark.parametrize(
    ("loss", "is_fine"),
    [
        ("F.cosine_similarity(y, y + 1)", False),
        ("F.cosine_similarity(y, y + 1, eps=1e-4)", True),
        ("(y.square() + 1e-10).sqrt()", False),
    ],
)
def test_the_loss_counts_and_the_optimizer_does_not(run, loss, is_fine):
    source = f"""
        import torch, torch.nn.functional as F
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))
        y = model(torch.randn(3, 4))
        {loss}.sum().backward()
        torch.optim.Adam(model.parameters()).step()
    """
    assert (FINE in run(source, "--precision-report").err) == is_fine


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_a_tally_takes_at_most_four_bytes_an_element_and_misses_none(dtype, device):
    values = torch.full((3, 1000, 400), 1 + 2**-7, dtype=dtype, device=device).transpose(0, 2)
    values[-1, -1] = torch.tensor([-(2.0**17), 2.0**-30, -torch.inf])
    tally = Tally()
    assert extra_bytes(lambda: tally.add(values), device) <= 4 * values.numel()
    share = 1 / (values.numel() - 1)
    assert tally.figures() == (-(2**17), 1 + 2**-7, 2**-30, share, share, 0, 0)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_judging_a_cast_takes_little_more_than_the_cast(device, capsys):
    ids = torch.zeros(2**20, dtype=torch.int64, device=device)
    ids[[0, -1]] = 2**24 + 1
    with guard():
        assert extra_bytes(lambda: ids.float(), device) <= (4 + 3) * ids.numel()
    assert "changed 2 of them: 16777217 became 16777216" in capsys.readouterr().err


def test_int8_names_the_layers_to_scale_by_channel_or_leave_in_float(run):
    done = run(
        """
        import torch
        from torch import nn
        plain, uneven, spiky = nn.Linear(64, 64), nn.Conv1d(64, 64, 1), nn.Linear(64, 64)
        uneven.weight.data[0] *= 100
        model = nn.ModuleDict(dict(plain=plain, uneven=uneven, spiky=spiky))
        gains = torch.ones(64).index_fill(0, torch.tensor(3), 100)
        model.forward = lambda x: (plain(x), uneven(x[..., None]), spiky(x * gains))
        model(torch.randn(256, 64))
        """,
        "--precision-report",
    )
    rows = {tuple(cells[:2]): cells[2:] for cells in map(str.split, done.err.splitlines())}
    outliers, per_tensor, per_channel = (float(cell[:-1]) for cell in rows["spiky", "input"][2:])
    assert 1 < outliers < 100 / 64 and per_tensor > 30 and per_channel < 1
    assert "5% in spiky: leave that in float" in done.err
    assert "5% in uneven: scale its weights per channel" in done.err


@pytest.mark.parametrize("shape", [(8, 16), (3, 2**16), (64, 2**11)])
def test_int8_errors_are_those_of_torchs_own_rounding(shape):
    layer, report = torch.nn.Linear(*shape[::-1]), Int8Report()
    weight = layer.weight.data.mul_(torch.arange(1, shape[0] + 1)[:, None])
    report.observe("layer", layer, ())
    scales, zeros = weight.abs().amax(1) / 127, torch.zeros(shape[0], dtype=torch.int32)
    rounded = (
        torch.fake_quantize_per_tensor_affine(weight, scales.max().item(), 0, -127, 127),
        torch.fake_quantize_per_channel_affine(weight, scales, zeros, 0, -127, 127),
    )
    errors = [((each - weight).norm(dim=1) / weight.norm(dim=1)).mean().item() for each in rounded]
    assert list(report.rows()[0][-2:]) == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("channels", [3, 64])
def test_int8_reads_a_large_input_in_pieces(channels):
    layer, x = torch.nn.Conv1d(channels, 1, 1), torch.randn(2, channels, 2**20 // channels)
    assert extra_bytes(lambda: Int8Report().observe("layer", layer, (x,))) <= 4 * x.numel()
