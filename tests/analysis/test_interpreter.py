"""What the interpreter knows after each kind of statement."""

import pytest

from tests.analysis.support import assert_expected, facts, findings_of

F32, F64 = "float32[2] on cpu", "float64[2] on cpu"
TRAINED = f"{F32}, requires grad"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import torch as th\nfrom torch import ones as o\ny = th.add(o(2), 1)", F32),
        ("x = torch.ones(2)\nx = x.double()\ny = x", F64),
        ("x = torch.ones(2)\nif flag():\n    x = x.double()\ny = x", "?[2] on cpu"),
        ("x = torch.ones(2)\nif 1 > 2:\n    x = x.double()\ny = x", F32),
        (
            "x = torch.ones(2)\nfor _ in a:\n    x = torch.cat([x, x])\ny = x.sum()",
            "float32[] on cpu",
        ),
        (
            "x = torch.ones(2)\nwhile True:\n    x = x.double()\n    if a:\n        break\ny = x",
            F64,
        ),
        ("def f():\n    yield torch.ones(2)\nfor y in f():\n    pass", F32),
        ("y = [t.double() for t in (torch.ones(2), torch.ones(3))][0]", F64),
        ("d = {'a': torch.ones(2), 'b': 1}\nd['b'] = d['a'].double()\ny = d.get('b')", F64),
        ("def f(a, *r, k=None, **o):\n    return o['z']\ny = f(1, *[2], z=torch.ones(2))", F32),
        ("def f():\n    global y\n    y = torch.ones(2)\nf()", F32),
        ("def outer(x):\n    return lambda: x.double()\ny = outer(torch.ones(2))()", F64),
        ("w = torch.ones(2)\nalias = w\nw.requires_grad_()\ny = alias * 2", TRAINED),
        ("w = torch.ones(2, requires_grad=True)\nwith torch.no_grad():\n    y = w * 2", F32),
        (
            "w = torch.ones(2, requires_grad=True)\nwith torch.no_grad():\n    pass\ny = w * 2",
            TRAINED,
        ),
        (
            "@torch.inference_mode()\ndef f(w):\n    return w * 2\n"
            "y = f(torch.ones(2, requires_grad=True))",
            F32,
        ),
        (
            "with torch.autocast('cpu'):\n    y = torch.ones(2, 2) @ torch.ones(2, 2)",
            "bfloat16[2, 2] on cpu",
        ),
        ("m = nn.Linear(2, 2)\nalias = m\nm.double()\ny = alias.bias", f"{F64}, requires grad"),
        (
            "m = nn.Linear(2, 2)\nfor p in m.parameters():\n    p.requires_grad = False\n"
            "y = m.bias",
            F32,
        ),
        ("m = nn.Linear(2, 2)\nprepare(m)\ny = m.bias", "?[2]"),
        ("x = torch.ones(2)\nx.to(torch.float64)\ny = x", F32),
        (
            "match flag():\n    case 1:\n        x = torch.ones(2)\n"
            "    case _:\n        x = torch.zeros(2)\ny = x",
            F32,
        ),
        (
            "try:\n    x = torch.ones(2)\nexcept OSError:\n    x = torch.ones(2).double()\ny = x",
            "?[2] on cpu",
        ),
        ("y = torch.load('x')", "unknown (the result of `torch.load`, which is not modelled)"),
    ],
)
def test_facts_after(code, expected):
    assert facts(code)["y"] == expected


def test_buffers_and_parameters_move_with_their_module_and_nothing_else_does():
    known = facts("""
        class Base(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("kept", torch.ones(2))
                self.plain = torch.ones(2)

        class Net(Base):
            def __init__(self):
                super().__init__()
                self.listed = [nn.Linear(2, 2)]
                self.held = nn.ModuleList([nn.Linear(2, 2)])

        net = Net().cuda()
        kept, plain, listed, held = net.kept, net.plain, net.listed[0].bias, net.held[0].bias
    """)
    on_gpu = [name for name in ("kept", "plain", "listed", "held") if "cuda" in known[name]]
    assert on_gpu == ["kept", "held"]


def test_sizes_are_named_and_computed_with():
    known = facts("""
        def f(x: torch.Tensor):
            b, t, c = x.shape
            y = torch.cat([x, x], -1).reshape(b * t, -1)
    """)
    assert known["y"] == "?[b * t, 2 * c]"


def test_a_loader_collates_arrays_and_numbers():
    known = facts("""
        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, i):
                return {"x": np.zeros(2), "weight": 0.5, "label": 1}

        for batch in torch.utils.data.DataLoader(Rows(), batch_size=4):
            x, weight, label = batch["x"], batch["weight"], batch["label"]
    """)
    assert [known[name] for name in ("x", "weight", "label")] == [
        "float64[4, 2] on cpu",
        "float64[4] on cpu",
        "int64[4] on cpu",
    ]


def test_torchvision_transforms_give_their_dtype():
    assert_expected("""
        from torchvision import datasets, transforms as T
        for step in (T.ToTensor(), T.PILToTensor()):
            data = datasets.MNIST("root", transform=T.Compose([T.Resize(8), step]))
            images, _ = next(iter(torch.utils.data.DataLoader(data, batch_size=4)))
            out = nn.Conv2d(1, 2, 3)(images)  # expect: TNS303
    """)


def test_a_function_with_a_caller_is_judged_by_what_it_passes():
    assert_expected("""
        def flat(x):
            return x.transpose(0, 1).view(-1)
        flat(torch.ones(3, 4).t())

        def alone(x):
            return x.transpose(0, 1).view(-1)  # expect: TNS101 warning
        torch.ones(3, 4).t().view(-1)  # expect: TNS101 error
    """)


def test_a_parameter_is_unknown_whatever_its_default():
    assert_expected("""
        def build(width=3):
            return nn.Linear(width, 1)(torch.ones(2, 4))
    """)


def test_a_command_line_default_supports_only_a_warning():
    assert_expected("""
        import argparse, dataclasses
        parser = argparse.ArgumentParser()
        parser.add_argument("--hidden-size", type=int, default=3)
        args = parser.parse_args()
        nn.Linear(args.hidden_size, 1)(torch.ones(2, 4))  # expect: TNS501 warning

        @dataclasses.dataclass
        class Config:
            width: int = 3
        nn.Linear(Config().width, 1)(torch.ones(2, 4))  # expect: TNS501 error
    """)


def test_jaxtyping_annotations_give_dtype_and_shape():
    assert_expected("""
        from jaxtyping import Float, UInt8
        def f(a: UInt8[torch.Tensor, "h w"], x: Float[torch.Tensor, "batch 3"]):
            y = a - a.flip(0)  # expect: TNS301
            return nn.Linear(4, 1)(x)  # expect: TNS501
    """)


def test_lightning_hooks():
    assert_expected("""
        import lightning as L
        class Task(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(4, 1)
            def training_step(self, batch, index):
                x, y = batch
                out = self.net(x).long()  # expect: TNS401
                return F.l1_loss(out.float(), y)
            def validation_step(self, batch, index):
                on_host = self.net(batch).cpu().numpy()
                return self.net(batch).numpy()  # expect: TNS202
    """)


def test_an_autograd_function_may_go_through_numpy():
    assert_expected("""
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return torch.from_numpy(x.numpy() * 2)
        y = Double.apply(torch.ones(2, requires_grad=True))
        y.numpy()  # expect: TNS201
    """)


def test_one_mistake_gives_one_finding():
    assert_expected("""
        x = torch.from_numpy(np.zeros((2, 4)))
        h = nn.Linear(4, 4)(x)  # expect: TNS302
        y = nn.Linear(4, 4)(h)
    """)


def test_errors_that_the_code_expects_are_not_reported():
    assert_expected("""
        import pytest
        x = torch.ones(3, 4).t()
        with pytest.raises(RuntimeError):
            x.view(-1)
        try:
            y = x.view(-1)
        except RuntimeError:
            y = x.reshape(-1)
    """)


def test_a_loops_first_facts_do_not_reach_an_arm_that_needs_later_ones():
    assert_expected("""
        previous = torch.zeros(1)
        for index, row in enumerate(rows()):
            current = torch.ones(2, 3)
            if index > 0:
                both = torch.cat([previous, current])
            previous = current
    """)


@pytest.mark.parametrize(
    "code",
    [
        "def f(x):\n    return f(x) + g(x)\ndef g(x):\n    return f(f(x))\nf(1)",
        "class A(B): pass\nclass B(A):\n    def f(self): return super().f()\nB().f()",
        "class A:\n    def __call__(self): return self()\nA()()",
        "class A:\n    def __init__(self):\n        self.__call__ = self\nA()()",
        "class A:\n    def __iter__(self): return self\nfor a in A(): pass",
        "a = []\na.append(a)\nimport copy, torch\ntorch.tensor(copy.deepcopy(a))",
        "import torch\ns = torch.nn.Sequential()\ns.append(s)\ns.cuda()(torch.ones(1))",
        "import torch\nm = torch.nn.Identity()\nm.register_forward_hook(m)\nm(1)",
        "\n".join(f"def f{n}(x):\n    return f{n + 1}(x) + f{n + 1}(x)" for n in range(300))
        + "\nf0(1)",
        "".join(f"{' ' * n}for i{n} in items():\n" for n in range(19)) + " " * 19 + "x = x + 1",
        "x = " + " + ".join(["y"] * 1900),
        "x = y" + ".z()" * 900,
        "x = 2 ** 10 ** 10 + [0] * 10 ** 12 + 'a' * 10 ** 12",
    ],
    ids=lambda code: code[:20],
)
def test_analysis_ends_without_error(code):
    assert findings_of(code + "\n") == []


def test_leading_axes_of_unknown_number_are_assumed_to_hold_a_batch():
    assert_expected("""
        def shifted(labels):
            return labels[..., 1:].view(-1)  # expect: TNS101 warning
    """)


def test_one_tensor_left_on_the_cpu_gives_one_finding():
    assert_expected("""
        class Grid(nn.Module):
            def forward(self, x):
                grid, other = torch.zeros(4, 3), torch.zeros(4)
                first = grid[:, 0] * x  # expect: TNS205
                return first, grid[:, 1] * x, other * x  # expect: TNS205
            def twice(self, x, flag):
                grid = torch.zeros(4)
                if flag:
                    return grid * x.cuda()  # expect: TNS205
                first = grid + x.cuda()  # expect: TNS205
                return grid - x.cuda()
    """)


def test_an_attribute_that_is_a_parameter_on_one_path_stays_behind_on_the_other():
    assert_expected("""
        class Noise(nn.Module):
            def __init__(self, learn):
                super().__init__()
                self.spread = torch.zeros(4)
                if learn:
                    self.spread = nn.Parameter(self.spread)
            def forward(self, x):
                return x * self.spread  # expect: TNS205
    """)


def test_an_arm_that_only_adds_checkpointing_is_judged_by_the_other():
    assert_expected("""
        def run(x, settings):
            layer = nn.Linear(4, 2)
            if settings.grad_checkpointing:
                y = settings.checkpoint(layer, x)
            else:
                y = layer(x)
            return nn.Linear(3, 1)(y)  # expect: TNS501
    """)
