"""A fault on one feasible path is a finding, and two tests of one flag agree."""

import itertools
import random
import traceback

import pytest

from tests.analysis.support import IMPORTS, assert_expected, facts, findings_of


def test_each_facet_survives_a_join():
    assert_expected("""
        def dtype(precise):
            x = torch.zeros(2, 4)
            if precise:
                x = x.double()
            return torch.zeros(2, 2) @ (x + 1)  # expect: TNS303 warning
        def device(padded):
            x = torch.zeros(3) if padded else torch.ones(3).cuda()
            return x * torch.ones(3).cuda()  # expect: TNS205 warning
        def grad(frozen):
            y = torch.ones(2, requires_grad=True) * 2
            if frozen:
                y = y.detach()
            return y.numpy()  # expect: TNS201 warning
        def layout(last):
            x = torch.zeros(2, 3, 4)
            if last:
                x = x.transpose(1, 2)
            return x.view(2, 12)  # expect: TNS101 warning
        def shape(wide):
            x = torch.zeros(2, 5) if wide else torch.zeros(2, 4)
            return nn.Linear(4, 1)(x)  # expect: TNS501 warning
    """)


def test_alternatives_travel_through_results_attributes_and_lists():
    assert_expected("""
        def pair(gpu):
            if gpu:
                return torch.ones(3).cuda(), 1
            return torch.ones(3), 2
        def caller(gpu, steps):
            kept = []
            for _ in range(steps):
                kept.append(pair(gpu)[0])
            return torch.cat(kept).numpy()  # expect: TNS202
        class Masked(nn.Module):
            def forward(self, x, mask=None):
                if mask is None:
                    mask = torch.ones(x.size(0), 1)
                return x * mask  # expect: TNS205
    """)


def test_the_finding_names_the_test_that_it_rests_on():
    (finding,) = findings_of(
        IMPORTS + "def f(slow):\n    x = torch.ones(3)\n    if not slow:\n        x = x.cuda()\n"
        "    return x.numpy()\n"
    )
    assert finding.evidence == ("one-path",)
    assert finding.trail[-1][1:3] == (4, "assumes that `not slow` is true")


@pytest.mark.parametrize(
    ("there", "back", "agrees"),
    [
        ("a", "a", True),
        ("a", "not a", False),
        ("a and b", "a", True),
        ("a and b", "b and a", True),
        ("a or b", "not (not a and not b)", True),
        ("a == 'gpu'", "a != 'cpu'", True),
        ("a == 'gpu'", "a in ('gpu', 'tpu')", True),
        ("a == 'gpu'", "a == 'tpu'", False),
        ("a", "a is not None", True),
        ("a is None", "a", False),
        ("a > 0", "not a <= 0", True),
        ("a.fast", "a.fast", True),
        ("a['fast']", "not a['fast']", False),
        ("isinstance(a, str)", "isinstance(a, str)", True),
        ("isinstance(a, str)", "not isinstance(a, str)", False),
    ],
)
def test_two_tests_of_one_thing_agree(there, back, agrees):
    assert_expected(f"""
        def f(a, b):
            x = torch.ones(3)
            if {there}:
                x = x.cuda()
            if {back}:
                x = x.cpu()
            return x.numpy()  {"" if agrees else "# expect: TNS202"}
    """)


@pytest.mark.parametrize("moved", [True, False])
def test_a_model_and_its_input_that_move_together_agree(moved):
    assert_expected(f"""
        def f(args):
            model, x = nn.Linear(4, 2), torch.ones(4)
            if args.cuda:
                model.cuda()
            if args.cuda:
                {"x = " if moved else "y = "}x.cuda()
            return model(x)  {"" if moved else "# expect: TNS205"}
    """)


@pytest.mark.parametrize("test", ["extra is None", "extra is not None"])
def test_a_value_that_a_flag_decided_stands_for_the_flag(test):
    assert_expected(f"""
        def f(flag):
            x, extra = torch.ones(3), None
            if flag:
                x, extra = x.cuda(), torch.ones(1)
            if {test}:
                return x.numpy()  {"# expect: TNS202" if "not" in test else ""}
    """)


def test_an_early_return_decides_a_later_test():
    assert facts("""
        def f(flag):
            if not flag:
                return
            x = torch.ones(2) if flag else torch.ones(3, 3)
    """)["x"].startswith("float32[2]")


@pytest.mark.parametrize("later", ["cuda_ready()", "verbose"])
def test_a_test_that_is_not_understood_may_be_the_same(later):
    assert_expected(f"""
        def f(cuda_ready, verbose):
            x = torch.ones(3)
            if cuda_ready():
                x = x.cuda()
            if not {later}:
                return x.numpy()  {"# expect: TNS202" if later == "verbose" else ""}
    """)


@pytest.mark.parametrize("flag", ["use_gpu", "large"])
def test_an_option_for_the_gpu_refutes_that_it_is_always_there(flag):
    assert_expected(f"""
        class Noisy(nn.Module):
            def forward(self, x):
                noise = torch.randn(x.size(0), 1)
                if self.{flag}:
                    noise = noise.cuda()
                return x + noise  {"# expect: TNS205" if flag == "large" else ""}
    """)


@pytest.mark.parametrize("move", [".cuda()", ""])
def test_what_one_arm_builds_does_not_exist_in_the_other(move):
    assert_expected(f"""
        def f(small):
            if small:
                model = nn.Linear(4, 2).cuda()
            else:
                model = nn.Sequential(nn.Linear(4, 2)){move}
            return model(torch.ones(4).cuda())  {"" if move else "# expect: TNS205"}
    """)


@pytest.mark.parametrize("dtype", ["", ", dtype=np.float32"])
def test_an_argument_that_one_arm_converts_is_followed(dtype):
    assert_expected(f"""
        from PIL import Image
        def error(a, b):
            if isinstance(a, str):
                a = np.array(Image.open(a).convert("RGB"){dtype})
            if isinstance(b, str):
                b = np.array(Image.open(b).convert("RGB"){dtype})
            return np.square(a - b)  {"" if dtype else "# expect: TNS301 warning"}
    """)


def test_code_that_a_constant_turns_off_answers_for_its_own_faults_only():
    assert_expected("""
        DEBUG = False
        x = torch.zeros(2, 3).double() if DEBUG else torch.zeros(2, 3)
        if DEBUG:
            print(x @ torch.zeros(3, 3).double())
            print(torch.zeros(2, 3).t().view(6))  # expect: TNS101
        if False:
            print(torch.zeros(2, 3).t().view(6))
        try:
            import fast
        except ImportError:
            def flat(y: torch.Tensor):
                return y.transpose(0, 1).view(-1)  # expect: TNS101
        def dump():
            if not DEBUG:
                return
            return torch.ones(2, requires_grad=True).numpy()  # expect: TNS201
    """)


@pytest.mark.parametrize("test", ["self.device.type == 'cuda'", "self.fast"])
def test_the_fallback_for_the_cpu_is_not_assumed_to_run_on_a_gpu(test):
    assert_expected(f"""
        class Predictor:
            def predict(self, batch):
                if {test}:
                    return None
                return self.fallback(batch)
            def fallback(self, batch):
                return batch.to(self.device).numpy()  {"" if "cuda" in test else "# expect: TNS202"}
    """)


@pytest.mark.parametrize(
    ("start", "change", "read"),
    [
        ("size = 4", "global size; size = 5", "size"),
        ("class Sizes: size = 4", "Sizes.size = 5", "Sizes.size"),
        ("box = nn.Module(); box.size = 4", "box.size = 5", "box.size"),
    ],
)
def test_what_a_callee_changes_in_one_arm_is_undone_for_the_other(start, change, read):
    found = facts(f"""
        {start}
        def grow(): {change}
        def choose(flag):
            if flag:
                grow()
            else:
                other = torch.ones({read})
            after = torch.ones({read})
        choose(input())
    """)
    assert found["other"].startswith("float32[4]")
    assert not found["after"].startswith(("float32[4]", "float32[5]"))


def test_a_with_block_sees_what_holds_at_the_yield():
    assert_expected("""
        from contextlib import contextmanager
        @contextmanager
        def on_gpu(model):
            yield model.cuda()
            model.cpu()
        def f():
            model, x = nn.Linear(4, 2), torch.ones(4).cuda()
            with on_gpu(model) as moved:
                moved(x)
            return model(x)  # expect: TNS205
    """)


@pytest.mark.parametrize(
    "taking",
    ["out = run(both)", "out, _ = run(both)", "out = run(both); out = first(out)"],
)
def test_a_result_that_is_one_tensor_or_several_is_followed(taking):
    assert_expected(f"""
        def run(both):
            y = torch.ones(3).cuda()
            return (y, 1) if both else y
        def first(out):
            return out[0] if isinstance(out, tuple) else out
        def f(both):
            {taking}
            return out.detach().numpy()  # expect: TNS202
    """)


def test_a_device_that_statements_choose_is_taken_for_the_gpu():
    assert_expected("""
        def f(index):
            if index >= 0:
                place = torch.device("cuda")
            else:
                place = torch.device("cpu")
            return nn.Linear(4, 2).to(place)(torch.ones(4))  # expect: TNS205 warning
    """)


STEPS = (
    "x = x.double()",
    "x = x.float()",
    "x = x.transpose(0, 1)",
    "x = x.contiguous()",
    "x = x.detach()",
    "x = x * w",
    "x = x[:, :2]",
    "x = torch.ones(4, 4)",
    "x, y = y, x",
    "y = x + 1",
    "y = y.double()",
    "flag = a",
    "flag = True",
    "flag = None",
    "return",
)
TESTS = ("a", "not a", "b", "a and b", "a or b", "flag", "flag is None", "m == 1", "m in (0, 2)")
USES = ("x.view(-1)", "x.numpy()", "x @ y", "torch.cat([x, y])", "x @ torch.ones(4, 4)")


def random_block(rng, depth):
    for _ in range(rng.randint(1, 2) if depth else 4):
        if depth < 2 and rng.random() < 0.7 - 0.45 * depth:
            yield f"if {rng.choice(TESTS)}:"
            yield from (f"    {line}" for line in random_block(rng, depth + 1))
            if rng.random() < 0.3:
                yield "else:"
                yield from (f"    {line}" for line in random_block(rng, depth + 1))
        else:
            yield rng.choice(STEPS if depth else STEPS[:-1])


def random_program(seed):
    rng = random.Random(seed)
    start = "x, y, w = torch.ones(4, 4), torch.ones(4, 4), torch.ones(1, requires_grad=True)"
    use = f"print({rng.choice(USES)})"
    use = [f"if {rng.choice(TESTS)}: {use}"] if rng.random() < 0.4 else [use]
    body = [start, "flag = False", *random_block(rng, 0), *use]
    return "import torch\ndef f(a, b, m):\n" + "".join(f"    {line}\n" for line in body)


def failing_lines(text):
    names, lines = {"print": id}, set()
    exec(compile(text, "<program>", "exec"), names)
    for options in itertools.product((False, True, None), (False, True), range(4)):
        try:
            names["f"](*options)
        except RuntimeError as error:
            lines.add(traceback.extract_tb(error.__traceback__)[1].lineno)
    return lines


def test_real_torch_fails_on_some_path_wherever_there_is_a_finding():
    caught = failing = 0
    for seed in range(300):
        text = random_program(seed)
        found = {f.span.line for f in findings_of(text) if f.code != "TNS203"}
        real = failing_lines(text)
        assert found <= real, text
        caught, failing = caught + len(found), failing + len(real)
    assert caught >= 0.6 * failing > 30
