"""Keeping and loading a model's weights. Real torch shows each fault, and its cure."""

import textwrap

import pytest

from tests.rules.marked import IMPORTS, marked_lines, reported_lines, run

TRAINS = """
net = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Linear(4, 1))
optimizer, x = torch.optim.SGD(net.parameters(), lr=0.1), torch.randn(64, 4)
def train_epoch():
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
"""
SAVED = """
def build():
    return nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Linear(4, 1))
saved, x = build().state_dict(), torch.randn(64, 4)
"""
COPIED = ("net.state_dict()", "copy.deepcopy(net.state_dict())")

# The rule, a set-up, a program whose last `assert` fails, and the replacement that mends it.
CASES = {
    "the best epoch is restored after the loop": (
        "TNS103",
        TRAINS,
        """
        lowest = 9
        for score in torch.tensor([2.0, 1.0, 3.0]):
            train_epoch()
            if score < lowest:
                lowest, bias = score, net[2].bias.item()
                best = net.state_dict()  # expect: TNS103
        net.load_state_dict(best)
        assert net[2].bias.item() == bias
        """,
        COPIED,
    ),
    "the best epoch is restored on stopping early": (
        "TNS103",
        TRAINS,
        """
        for score in torch.tensor([1.0, 3.0]):
            train_epoch()
            if score < 2:
                bias = net[2].bias.item()
                best_state = net.state_dict().copy()  # expect: TNS103
            else:
                net.load_state_dict(best_state)
        assert net[2].bias.item() == bias
        """,
        COPIED,
    ),
    "an object keeps the best epoch": (
        "TNS103",
        TRAINS,
        """
        class Stopper:
            def note(self, net, score):
                if score < 2:
                    self.best = net.state_dict()  # expect: TNS103
            def restore(self, net):
                net.load_state_dict(self.best)
        stopper, bias = Stopper(), net[2].bias.item()
        stopper.note(net, torch.rand(()))
        train_epoch()
        stopper.restore(net)
        assert net[2].bias.item() == bias
        """,
        COPIED,
    ),
    "the first weights are restored": (
        "TNS103",
        TRAINS,
        """
        bias = net[2].bias.item()
        start = net.state_dict()  # expect: TNS103
        train_epoch()
        net.load_state_dict(start)
        assert net[2].bias.item() == bias
        """,
        COPIED,
    ),
    "a script loads weights and predicts": (
        "TNS709",
        SAVED,
        """
        net = build()
        net.load_state_dict(saved)
        outputs = [net(x).detach() for _ in range(2)]  # expect: TNS709
        assert torch.equal(*outputs)
        """,
        ("net = build()", "net = build().eval()"),
    ),
    "an object loads weights and predicts": (
        "TNS709",
        "",
        """
        class Predictor:
            def __init__(self, saved):
                self.net = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5))
                self.net.load_state_dict(saved, strict=False)
            def predict(self, x):
                return self.net(x).tolist()  # expect: TNS709
        ask = eval("Predictor({}).predict")
        assert ask(torch.ones(64, 4)) == ask(torch.ones(64, 4))
        """,
        ("strict=False)", "strict=False); self.net.eval()"),
    ),
    "`forward` is called by name": (
        "TNS709",
        TRAINS,
        """
        train_epoch()
        with torch.no_grad():
            first = net.forward(x).mean()  # expect: TNS709
        assert first == eval("net(x).mean()")
        """,
        ("with torch", "net.eval()\nwith torch"),
    ),
}


@pytest.mark.parametrize(("code", "set_up", "body", "cure"), CASES.values(), ids=CASES)
def test_the_fault_is_real_and_reported_and_its_cure_is_not(code, set_up, body, cure, tmp_path):
    faulty = f"import copy\n{set_up}{textwrap.dedent(body)}"
    with pytest.raises(AssertionError):
        run(faulty)
    assert reported_lines(tmp_path, IMPORTS + faulty, code) == marked_lines(IMPORTS + faulty, code)
    mended = faulty.replace(*cure)
    run(mended)
    assert reported_lines(tmp_path, IMPORTS + mended, code) == []


def test_a_snapshot_that_cannot_change_is_left_alone(tmp_path):
    code = """
def saved_at_once(net, scores):
    for score in scores:
        train(net)
        if score < 2:
            best = net.state_dict()
            torch.save(best, "best.pt")
def of_each_fold(folds):
    for fold in folds:
        net = nn.Linear(4, 1)
        if train(net, fold) < 2:
            best = net.state_dict()
    return best
def of_one_model(net, folds):
    for fold in folds:
        if train(net, fold) < 2:
            best = net.state_dict()  # expect: TNS103
    return best
"""
    assert reported_lines(tmp_path, code, "TNS103") == marked_lines(code, "TNS103")


@pytest.mark.parametrize(
    ("built", "is_reported"),
    [
        ("torchvision.models.resnet18(weights='DEFAULT')", True),
        ("timm.create_model('efficientnet_b0', pretrained=True)", True),
        ("torchvision.models.resnet18(weights='DEFAULT').eval()", False),
        ("torchvision.models.resnet18(weights=None)", False),
        ("timm.create_model('vit_base_patch16_224', pretrained=True)", False),
    ],
)
def test_a_pretrained_model_with_batch_norm_starts_in_training_mode(built, is_reported, tmp_path):
    code = f"import timm, torch, torchvision\nnet = {built}\n"
    code += "with torch.no_grad():\n    label = net(torch.rand(1, 3, 224, 224)).argmax()\n"
    assert reported_lines(tmp_path, code, "TNS709") == [4] * is_reported
