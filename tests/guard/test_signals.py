"""What a signal handler raises reaches the program, wherever in the guard it lands."""

import functools
import gc
import signal
import time

import numpy as np
import pytest
import torch

from runtime_guard import guard
from runtime_guard._checks import lineage
from tests.guard.support import codes

pytestmark = pytest.mark.filterwarnings("ignore")

WORDS = "shapes and sizes"  # which would earn one of torch's errors a rule


class PreemptedError(Exception):
    pass


def stop(kind, signum, frame):
    del signum, frame
    raise kind(WORDS)


def stop_once(kind, *arguments):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    raise kind(WORDS)


@pytest.fixture(autouse=True)
def own_alarm():
    before = signal.getsignal(signal.SIGALRM)
    gc.disable()  # Python itself drops what is raised in the callbacks of other tests' garbage
    yield
    gc.enable()
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("handler", [stop, stop_once])
@pytest.mark.parametrize(
    "kind", [PreemptedError, TimeoutError, RuntimeError, KeyError, KeyboardInterrupt, SystemExit]
)
def test_no_alarm_is_lost_and_the_guard_goes_on_watching(kind, handler, capsys):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    batch = np.ones((3, 4), np.float32)

    def step(passes=1):
        for _ in range(passes):
            optimizer.zero_grad()
            with torch.enable_grad():  # an interrupt inside torch can leave gradients off
                model(torch.from_numpy(batch)).sum().backward()
        optimizer.step()

    with torch.enable_grad(), guard():
        # Alarms may waste passes too. A new finding reads files, where Python drops OSErrors.
        step(passes=2), step(passes=2)
        for turn in range(60):
            signal.signal(signal.SIGALRM, functools.partial(handler, kind))
            with pytest.raises(kind, match=WORDS):
                signal.setitimer(signal.ITIMER_REAL, 2e-4 + turn * 2e-5)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    step()
                time.sleep(0.5)
        step()
        torch.zeros(1).log()
    stderr = capsys.readouterr().err
    assert set(codes(stderr)) == {"TNS710", "TNS603"} and "internal error" not in stderr


def test_the_same_exception_from_the_guard_itself_stays_inside(monkeypatch, capsys):
    monkeypatch.setattr(lineage, "_lenders", lambda call: stop(TimeoutError, None, None))
    with guard():
        torch.ones(1)
    assert "internal error" in capsys.readouterr().err


def test_the_guard_returns_if_an_interrupt_makes_torch_drop_it(capsys):
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
    with guard():
        torch.overrides._pop_mode()  # where torch stands when it is about to call a mode
        optimizer.step()
        torch.zeros(1).log()
    stderr = capsys.readouterr().err
    assert codes(stderr) == ["TNS603"] and "skipped ops between an interrupt" in stderr
