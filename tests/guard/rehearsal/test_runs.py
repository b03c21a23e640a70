"""How a rehearsal goes on, ends, and accounts for itself."""

import os
import pty
import subprocess
import sys

import pytest

from runtime_guard.cli import main

LOOP = """
    model = nn.Linear(2, 1).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(10**6):
        model(torch.ones(3, 2, device="cuda")).sum().backward()
        print("pass")
        if step % 2:
            optimizer.step()
            model.zero_grad()
"""


def test_one_run_lists_every_fault_once(rehearse):
    done = rehearse("""
        model = nn.Linear(2, 2).cuda()
        for _ in range(3):
            scores = model(torch.ones(3, 2))  # expect: TNS205
            scores = scores.softmax(1) * torch.ones(2, device="cuda")
            scores.detach().numpy()  # expect: TNS202
            scores.long() @ scores.long().T  # expect: TNS303
            torch.histogram(scores.detach(), 2)  # expect: TNS208
        with torch.autocast("cuda"):
            F.binary_cross_entropy(scores, scores.detach())  # expect: TNS602
        print("end")
    """)
    assert (done.status, done.found, done.out) == (1, done.marked, "end\n")
    assert "cannot see memory use" in done.err and "other side effects are real" in done.err


def test_strict_raises_the_error_that_cuda_would(rehearse):
    done = rehearse("torch.ones(2).cuda().numpy()  # expect: TNS202\nprint('on')", "--strict")
    assert (done.status, done.found, done.out) == (1, done.marked, "")
    assert "TypeError: can't convert cuda:0 device type tensor to numpy" in done.err


def test_a_handler_of_the_error_runs(rehearse):
    done = rehearse("""
        import contextlib
        x = torch.ones(2, device="cuda")
        try:
            x.numpy()
        except TypeError:
            print("aimed")
        with contextlib.suppress(RuntimeError):
            x + torch.ones(2)
            print("not suppressed")
        def step():
            return x + torch.ones(2)  # expect: TNS205
        try:
            step()
        except RuntimeError:
            print("swallowed")
        try:
            x - torch.ones(2)  # expect: TNS205
            print("went on")
        except KeyError:
            pass
        except Exception:
            raise
    """)
    assert (done.found, done.out.splitlines()) == (done.marked, ["aimed", "swallowed", "went on"])


def test_noqa_silences_a_refusal(rehearse):
    done = rehearse("""
        torch.ones(2).cuda() + torch.ones(2)  # noqa: TNS205
        torch.ones(2).cuda() + torch.ones(2)  # expect: TNS205
    """)
    assert done.found == done.marked


def test_contracts_and_value_checks_work_inside(rehearse):
    done = rehearse(
        """
        import runtime_guard
        x = runtime_guard.expect(torch.zeros(2, 2).cuda(), device="cuda:0")
        assert "on cuda:0" in runtime_guard.describe(x)
        with torch.autocast("cuda"):
            F.mse_loss(nn.Linear(2, 2).cuda()(x), x)
        x / x  # expect: TNS603
        x.byte() - 1  # expect: TNS301
        nn.Linear(2, 2)(x.cpu())  # expect: TNS010
        """,
        *("--device", "cuda", "--dtype", "float32"),
    )
    assert done.found == done.marked


def test_float32_training_is_that_of_the_cpu(rehearse):
    done = rehearse("""
        def losses(device):
            torch.manual_seed(0)
            model = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.2).to(device)
            batch = torch.randn(5, 3, 8).to(device)
            optimizer = torch.optim.AdamW(model.parameters())
            for _ in range(3):
                loss = model(batch)[..., 0].square().mean()
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                yield loss.item().hex()
        print(*losses("cuda"))
        print(*losses("cpu"))
    """)
    rehearsed, plain = done.out.splitlines()
    assert rehearsed == plain and len(set(plain.split())) == 3


def test_steps_counts_optimizer_steps(rehearse):
    done = rehearse(LOOP, "--steps", "3")
    assert (done.status, done.out.count("pass")) == (0, 6)
    assert "no findings in 3 optimizer steps" in done.err and "train.py:8; what follows" in done.err


def test_steps_counts_backward_passes_where_there_is_no_optimizer(rehearse):
    source = LOOP.replace("optimizer = torch.optim.SGD", "print").replace(
        "optimizer.step()", "pass"
    )
    done = rehearse(source.replace("print(model", "(model"), "--steps", "3")
    assert (done.status, done.out.count("pass")) == (0, 3)


def test_each_optimizer_of_a_gan_gets_its_step(rehearse):
    done = rehearse(
        """
        models = [nn.Linear(2, 1).cuda() for _ in range(2)]
        optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in models]
        while True:
            for name, model, optimizer in zip("DG", models, optimizers):
                print(name)
                model(torch.ones(2).cuda()).backward()
                optimizer.step()
                optimizer.zero_grad()
        """,
        *("--steps", "1"),
    )
    assert (done.status, done.out.split()) == (0, ["D", "G"])


def test_the_time_limit_passes_only_a_run_that_trained(rehearse):
    trained = rehearse(LOOP.replace('print("pass")', "pass"), "--time-limit", "3")
    assert trained.status == 0 and "stopped at the time limit of 3 s" in trained.err
    for waiting in ("while True: torch.ones(2).cuda()", "import time; time.sleep(100)"):
        done = rehearse(waiting, "--time-limit", "1")
        assert done.status == 2 and "train.py:2, before any training" in done.err


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("torch.cuda.CUDAGraph()", "CUDA graphs"),
        ("import triton.absent", "Triton"),
        ("import pointnet2_cuda", "a compiled extension (`pointnet2_cuda`)"),
        ("raise RuntimeError('points must be a CUDA tensor')", "a compiled extension"),
        ("torch.export.export(nn.ReLU(), (torch.ones(1).cuda(),))", "`torch.export` on a GPU"),
        (
            "torch.library.custom_op('my::op', lambda x: x + 1, mutates_args=(),"
            " device_types='cuda', schema='(Tensor x) -> Tensor')(torch.ones(1).cuda())",
            "`my::op`, which has only a CUDA kernel,",
        ),
    ],
)
def test_what_needs_a_card_is_neither_a_finding_nor_a_pass(rehearse, source, what):
    done = rehearse(f"{source}\nprint('on')")
    assert (done.status, done.found, done.out) == (2, [], "")
    assert f"train.py:2: {what} cannot be simulated" in done.err


def test_the_script_s_own_error_keeps_its_status(rehearse):
    done = rehearse("import absent_package")
    assert done.status == 1 and "ended early" in done.err and "simulated" not in done.err


def test_an_abort_is_reported_with_its_line(rehearse):
    done = rehearse("torch.ones(2).cuda().numpy()  # expect: TNS202\nos.abort()")
    assert (done.status, done.found) == (2, done.marked)
    assert "aborted (SIGABRT)" in done.err and 'train.py", line 3' in done.err


def test_a_script_that_never_uses_the_gpu_is_told_so(rehearse):
    assert "put nothing on a GPU" in rehearse("torch.ones(2)").err
    assert "put nothing on a GPU" not in rehearse("torch.ones(2).cuda()").err


def test_a_second_gpu_must_be_asked_for(rehearse):
    source = "print(torch.ones(2, device='cuda:1').device)"
    one, two = rehearse(source), rehearse(source, "--gpus", "2")
    assert one.found == [(2, "TNS208")] and "--gpus 2" in one.err
    assert (two.status, two.out) == (0, "cuda:1\n")


def test_a_fault_in_a_replica_s_thread_is_reported(rehearse):
    done = rehearse(
        """
        class Scaled(nn.Linear):
            def forward(self, x):
                return super().forward(x) * self.scale  # expect: TNS205
        model = Scaled(2, 2).cuda()
        model.scale = torch.ones(2).cuda()
        print(nn.DataParallel(model)(torch.ones(4, 2).cuda()).device)
        """,
        *("--gpus", "2"),
    )
    assert (done.found, done.out) == (done.marked, "cuda:0\n")


def test_a_terminal_shows_progress(tmp_path):
    (tmp_path / "train.py").write_text("import time, torch\ntime.sleep(100)")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "runtime_guard", "--rehearse", "--steps", "3", "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=terminal) as process:
        os.close(terminal)
        with open(reader) as screen:
            line = next(line for line in screen if "rehearsing" in line)
            process.terminate()
            assert process.wait() == 143
    assert "at train.py:2: 0 of 3 steps" in line


@pytest.mark.parametrize(
    "options",
    ["--gpus 2", "--steps 0", "--rehearse --gpus 0", "--rehearse --time-limit -1"],
)
def test_a_wrong_option_is_refused(options, capsys):
    assert main([*options.split(), __file__]) == 2
    assert options.split()[-2] in capsys.readouterr().err
