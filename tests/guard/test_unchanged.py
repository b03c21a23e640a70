"""The guard changes nothing that it watches, and leaves nothing behind."""

import builtins
import copy
import gc
import io
import pickle
import sys
import threading
import weakref
from multiprocessing.process import BaseProcess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import runtime_guard
from runtime_guard import guard
from runtime_guard._checks import lineage
from tests.guard.support import codes

pytestmark = pytest.mark.filterwarnings("ignore")


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


class Padded(nn.TransformerEncoder):
    """In eval it takes a fused path, which leaves other values at the padded positions."""

    def __init__(self):
        super().__init__(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)

    def forward(self, x):
        return super().forward(x, src_key_padding_mask=torch.arange(5).expand(4, 5) > 2)


class Checkpointed(nn.Sequential):
    def forward(self, x):
        x = checkpoint(self[1], self[0](x), use_reentrant=True)
        return checkpoint(super().forward, x, use_reentrant=False)


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.ReLU(True), nn.Linear(8, 2)),
    "cnn": lambda: nn.Sequential(nn.Conv1d(5, 4, 3), nn.BatchNorm1d(4), nn.MaxPool1d(2)),
    "lstm": lambda: Recurrent(8, 4, 2, dropout=0.2),
    "transformer": Padded,
    "checkpointed": lambda: Checkpointed(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8)),
}


def train(name, autocast):
    torch.manual_seed(0)
    model = MODELS[name]()
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for _ in range(3):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = model(torch.randn(4, 5, 8)).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    with torch.no_grad():
        evaluated = model.eval()(torch.randn(4, 5, 8))
    saved = io.BytesIO()
    state = model.state_dict(), optimizer.state_dict(), torch.get_rng_state()
    torch.save((losses, evaluated, *state), saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "autocast"),
    [*((name, False) for name in MODELS), ("mlp", True), ("transformer", True)],
)
def test_losses_weights_random_state_and_checkpoints_are_bit_identical(name, autocast, capsys):
    unguarded = train(name, autocast)
    with guard(dtype=torch.float32, device="cpu", strict=True):
        assert train(name, autocast) == unguarded
    assert "internal error" not in capsys.readouterr().err


def patched_state():
    return (
        torch.from_numpy,
        torch.overrides.has_torch_function,
        sys.modules["torch.optim.adam"].adam,
        threading.Thread.start,
        BaseProcess.start,
        BaseProcess._bootstrap,
        torch._C._len_torch_function_stack(),
        list(sys.meta_path),
        len(sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks),
        torch._dynamo.eval_frame._stance.stance,
    )


def test_leaving_restores_everything_even_after_an_exception():
    before = patched_state()
    with pytest.raises(KeyError), guard():
        inside = patched_state()
        with guard(strict=True):
            pass
        assert patched_state() == inside != before
        raise KeyError
    assert patched_state() == before


def test_enable_and_disable_nest_and_may_straddle_other_modes(capsys):
    before = patched_state()
    with torch.device("cpu"), torch.overrides.BaseTorchFunctionMode():
        runtime_guard.enable()
    runtime_guard.enable(dtype=torch.half)
    runtime_guard.disable()
    (torch.zeros(1) @ torch.zeros(1)).log()
    runtime_guard.disable()
    runtime_guard.disable()
    assert patched_state() == before
    assert codes(capsys.readouterr().err) == ["TNS603"]


def test_the_decorator_refuses_what_it_could_not_watch():
    def batches():
        yield

    with pytest.raises(TypeError, match="batches"):
        guard()(batches)


def test_tools_that_inspect_tensors_and_modules_still_work(capsys):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    x = torch.randn(1, 3, 4)
    expected = layer(x)
    with guard(strict=True):
        assert torch.equal(torch.jit.script(layer)(x), expected)
        assert torch.equal(torch.jit.trace(layer.linear1, x)(x), layer.linear1(x))
        assert torch.equal(torch.func.vmap(torch.func.grad(torch.sum))(x), torch.ones_like(x))
        assert nn.LazyLinear(2)(x).shape == (1, 3, 2)
        assert pickle.loads(pickle.dumps(torch.from_numpy))(np.ones(2)).sum() == 2
        first, second = torch.ones(1) + 1, torch.zeros(1)
        torch.utils.swap_tensors(first, second)
        assert (first.item(), second.item()) == (0, 2)
        x.to_sparse() * 2, x.to("meta") * 2, x.to(torch.float8_e5m2)
    stderr = capsys.readouterr().err
    for skipped in ("torch.func", "sparse", "meta", "float8"):
        assert any(skipped in line for line in stderr.splitlines() if "skipped" in line)
    assert "internal error" not in stderr


def test_a_fault_inside_the_guard_is_reported_once_and_changes_nothing(monkeypatch, capsys):
    unguarded = train("mlp", False)
    monkeypatch.setattr(lineage, "_lenders", lambda call: 1 / 0)
    with guard(strict=True):
        assert train("mlp", False) == unguarded
    first, _, summary = capsys.readouterr().err.partition("no findings")
    assert first.count("internal error") == 1
    assert "ZeroDivisionError" in summary


def test_no_tensor_is_kept_alive():
    gc.disable()
    try:
        with guard():
            weight = torch.ones(4, requires_grad=True)
            hidden = (weight * 3).exp()
            codes = hidden.long()
            loss = (codes * hidden).sum() + hidden.detach().sum() + (hidden - 50).log().sum()
            loss.backward()
            watched = [weakref.ref(t.untyped_storage()) for t in (weight, hidden, codes, loss)]
            del weight, hidden, codes, loss
            assert [ref() for ref in watched] == [None] * 4
    finally:
        gc.enable()


def test_memory_stays_flat_over_ten_thousand_steps():
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1e-3)
    pixels, total = torch.zeros(2, dtype=torch.uint8), torch.zeros(())

    def steps(count):
        nonlocal total
        for _ in range(count):
            loss = F.mse_loss(weight, (pixels - 1).float())
            total = total + loss.detach()
            loss.backward()
            optimizer.step()
            weight.grad = None
        gc.collect()
        return sys.getallocatedblocks()

    with guard():
        before = steps(200)
        assert steps(10_000) - before < 500


@pytest.mark.parametrize(
    "record",
    [
        lambda module, *given: make_fx(module)(*given),
        lambda module, *given: make_fx(module, pre_dispatch=True)(*given),
        lambda module, *given: torch.export.export(module, given, strict=False).graph_module,
        lambda module, *given: torch.export.export(module, given, strict=True).graph_module,
    ],
)
@pytest.mark.parametrize("options", [[], ["--precision-report"]])
def test_a_recorded_graph_holds_nothing_of_the_guard(record, options, run, monkeypatch):
    class Mixed(nn.Linear):
        def forward(self, x, pixels):
            return super().forward(x).exp().relu_() + (pixels - 2).float() + x.long()

    def graph():
        return record(Mixed(2, 2), torch.ones(2), torch.ones(2, dtype=torch.uint8) * 9).code

    monkeypatch.setattr(builtins, "graph", graph, raising=False)
    done = run("print(graph(), end='')", *options)
    assert done.out == graph()
    assert "internal error" not in done.err


class Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_a_function_that_the_guard_wraps_can_still_be_copied(duplicate):
    with guard(dtype=torch.float32, ops=[Kernel]):
        assert duplicate(Kernel.apply)(duplicate(torch.from_numpy)(np.ones(1, np.float32))) == 2
