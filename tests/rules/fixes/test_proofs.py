"""Which fixes are safe, which unsafe, and which are not offered."""

import pytest

from tests.analysis.support import IMPORTS, findings_of

VIEW = "w.t().view(-1)"


def offered(code, rule):
    found = findings_of(IMPORTS + code + "\n", codes=frozenset({rule}))
    (finding,) = found
    return finding.fix and finding.fix.applicability


def of_view(code):
    return offered("w = torch.ones(2, 3)\n" + code.replace("V", VIEW), "TNS101")


def module(layer):
    return (
        "class Net(nn.Module):\n"
        "    def __init__(self, other):\n"
        "        super().__init__()\n"
        f"        self.head = {layer}\n"
        "    def forward(self, x):\n"
        "        return self.head(x.transpose(0, 1).view(-1))\n"
    )


@pytest.mark.parametrize(
    ("reading", "writing"),
    [
        ("v = V\nprint(v[:3])", "v = V\nv[:3] = 0"),
        ("v = V\nv = v + 1\nv += 1", "v = V\nv += 1"),
        ("V.data.sum()", "V.data.zero_()"),
        ("V[:3].clone().zero_()", "V[:3].zero_()"),
        ("print(torch.abs(V))", "torch.zeros(6, out=V)"),
        ("print(torch.zeros_like(V))", "nn.init.zeros_(V)"),
        ("print(F.relu(V, False))", "F.relu(V, True)"),
        ("print(np.abs(V.numpy()))", "np.abs(np.ones(6), V.numpy())"),
        ("a, b = V.chunk(2)\nprint(b)", "a, b = V.chunk(2)\nb.mul_(2)"),
        ("for e in V:\n    print(e)", "for e in V:\n    e.zero_()"),
        ("box = [V] + []\nprint(box[0])", "box = [V] + []\nbox[0].zero_()"),
        ("b = []\nb.append(V)\nprint(torch.cat(b))", "b = []\nb.append(V)\nb[0].zero_()"),
        ("v = V\n[v.zero_() for v in ()]", "v = V\n[v.zero_() for _ in 'a']"),
        ("def f(v): v.zero_()\nv = V", "def f(): v.zero_()\nv = V"),
        ("def f(a, b): a.add_(b.sum())\nf(0, V)", "def f(a, b): a.zero_()\nf(b=0, a=V)"),
        ("def f(a): return a\nprint(f(V))", "def f(a): return a\nf(V).zero_()"),
        ("def f(): return V\nprint(f())", "def f(): return V\nf().zero_()"),
        ("v = V\nprint(v)", "from lib import show\nv = V\nshow(v)"),
        ("w.zero_()\nv = V\nprint(v)", "v = V\nw.zero_()\nprint(v)"),
        ("s = V.sum()\nw.zero_()", "import lib\nlib.kept = V"),
        ("v = V\nv = w * 2\nv.zero_()", "v = V\nif input():\n    v = w * 2\nv.zero_()"),
        (
            "v = w * 2\nwhile input():\n    v.zero_()\n    v = V\n    v = v * 2",
            "v = w * 2\nwhile input():\n    v.zero_()\n    v = V",
        ),
        ("print(f'{V}')", "print(f'{V = }')"),
    ],
)
def test_reshape_is_safe_only_where_nothing_writes(reading, writing):
    assert of_view(reading) == "safe"
    assert of_view(writing) != "safe"


@pytest.mark.parametrize(
    ("layer", "due"),
    [
        ("nn.Linear(4, 4)", "safe"),
        ("nn.Sequential(nn.Dropout(other.p), nn.Linear(4, 4)).cuda()", "safe"),
        ("nn.Sequential(nn.Dropout(0.1, True), nn.Linear(4, 4))", "unsafe"),
        ("nn.ReLU(inplace=other.inplace)", "unsafe"),
        ("other", "unsafe"),
    ],
)
def test_a_layer_may_write_to_its_input(layer, due):
    assert offered(module(layer), "TNS101") == due


def test_a_view_of_an_objects_state_is_not_handed_out_as_a_copy():
    code = (
        "class Table(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.w = torch.ones(2, 3)\n"
        "    def forward(self):\n"
        "        return self.w.t().view(-1)"
    )
    assert (offered(code, "TNS101"), offered(f"{code} * 2", "TNS101")) == ("unsafe", "safe")


@pytest.mark.parametrize(
    ("code", "due"),
    [
        ("print(np.asarray(t * 2).mean())", "safe"),
        ("t = t.numpy()", "safe"),
        ("fc = nn.Linear(4, 4).cuda().requires_grad_(False)\nprint(np.mean(F.relu(t)))", "safe"),
        ("def f(a: torch.Tensor): return np.mean(a)\nf(t)", "safe"),
        ("def f(a): return a.numpy()\nf(t)", "safe"),
        ("import tensorflow\ndef f(a): return a.numpy()\nf(t)", "unsafe"),
        ("class Box:\n    def numpy(self): pass\ndef f(a): return a.numpy()\nf(t)", "unsafe"),
        ("def f(a: torch.Tensor): return np.mean(a)\nf(t)\nf(np.ones(2))", "unsafe"),
        ("def f(a: torch.Tensor = None): return np.array(a)\nf(t)", "unsafe"),
        ("def f(a): return np.mean(a)\nf(t)", "unsafe"),
        ("for _ in 'ab':\n    t = np.asarray(t)", "unsafe"),
        ("def reset():\n    global t\n    t = [1]\nprint(np.mean(t))", "unsafe"),
        ("t.numpy()[0] = 1", "unsafe"),
    ],
)
def test_cpu_is_safe_only_where_every_value_is_a_tensor(code, due):
    assert offered(f"t = torch.ones(4).cuda()\n{code}", "TNS202") == due


@pytest.mark.parametrize(
    ("caller", "due"),
    [
        ("def test(self): f()", "safe"),
        ("def test(self): self.assertRaises(RuntimeError, f)", None),
        ("def test(self): self.assertRaises(RuntimeError, lambda: f())", None),
        ("def g(): f()\ndef test():\n    with pytest.raises(RuntimeError): g()", None),
        ("@pytest.mark.xfail(strict=True)\ndef test(): f()", None),
        ("try: f()\nexcept RuntimeError: pass", "unsafe"),
        ("try: f()\nexcept KeyboardInterrupt: pass", "safe"),
        ("try: f()\nexcept Exception:\n    print()\n    raise", "safe"),
        ("with contextlib.suppress(Exception): f()", "unsafe"),
        ("retry(f)", "unsafe"),
        ("@retry\ndef g(): f()", "unsafe"),
        ("@torch.no_grad()\ndef g(): f()", "safe"),
    ],
)
def test_code_that_is_expected_to_raise_stays(caller, due):
    assert of_view(f"def f(): print(V)\nf()\n{caller}") == due


@pytest.mark.parametrize(
    ("code", "is_offered"),
    [
        ("x.double()", True),
        ("def f():\n    x.double()\nf()", False),
        ("def f():\n    global x\n    x.double()\nf()", True),
        ("def f(y):\n    def g():\n        y.double()\n    g()\nf(x)", False),
        ("x.T.double()", False),
        ("class A: pass\na = A()\na.x = x\na.x.double()", True),
        ("class A:\n    @property\n    def x(self): return x\na = A()\na.x.double()", False),
    ],
)
def test_a_result_is_assigned_only_to_what_takes_it(code, is_offered):
    assert bool(offered(f"x = torch.ones(2, 3)\n{code}", "TNS206")) == is_offered


def test_a_new_line_goes_above_decorators():
    code = (
        "class A(nn.Module):\n  def __init__(self):\n    @wraps\n    def f(): pass\n    self.a = 1"
    )
    (finding,) = findings_of(IMPORTS + code, codes=frozenset({"TNS707"}))
    assert [edit.span[:2] for edit in finding.fix.edits] == [(4, 5)]


@pytest.mark.parametrize(
    ("cast", "is_offered"),
    [("X.long()", True), ("(X.long)()", False), ("X.long(  # why\n)", False)],
)
def test_a_fix_drops_no_comment_and_no_lone_parenthesis(cast, is_offered):
    assert bool(offered("y = " + cast.replace("X", "torch.arange(3)"), "TNS902")) == is_offered


def test_no_quotes_go_into_an_f_string():
    call = "torch.get_autocast_gpu_dtype()"
    assert (offered(call, "TNS802"), offered(f'f"{{{call}}}"', "TNS802")) == ("unsafe", None)


def test_a_successor_must_take_the_same_arguments():
    assert offered("nn.Container()", "TNS802") == "unsafe"
    assert offered("nn.Container(a=nn.ReLU())", "TNS802") is None
