"""The names in hints. `tests/analysis/test_on_real_torch.py` evaluates them on real runs."""

import re
import textwrap

import pytest

from tensorlint.engine.document import Document
from tensorlint.engine.hints import reveal
from tensorlint.engine.workspace import Workspace
from tests.analysis.support import IMPORTS, findings_of
from tests.programs import FIXTURES


def revealed(code):
    return reveal(Document("-", IMPORTS + textwrap.dedent(code)), Workspace(None).project())


def assert_hints(code):
    """Each `# -> TEXT` is the hint of the line's first target."""
    lines = enumerate((IMPORTS + textwrap.dedent(code)).splitlines(), 1)
    wanted = {at: match[1] for at, line in lines if (match := re.search(r"# -> ?(.*)", line))}
    given = {hint.span.line: hint.text for hint in reversed(revealed(code).hints)}
    assert {line: given.get(line) for line in wanted} == wanted


ATTENTION = """
class Attention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.n_head = config.n_head
        self.mix = nn.Linear(config.n_embd, 3 * config.n_embd)

    def forward(self, x):
        B, T, C = x.size()
        mixed = self.mix(x)  # -> float32[B, T, 3 * n_embd]
        heads = x.view(B, T, self.n_head, C // self.n_head)  # -> {}[B, T, n_head, C // n_head]
        return heads.reshape(B, T, C)
"""


def test_names_come_from_unpacking_and_from_the_configuration():
    assert_hints(ATTENTION.format("?"))


def test_a_stack_keeps_its_shape_and_each_function_its_own_names():
    stack = """
class Stack(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embed = nn.Embedding(config.vocab_size, config.n_embd)
        self.blocks = nn.ModuleList(Attention(config) for _ in range(config.n_layer))

    def forward(self, idx):
        x = self.embed(idx)  # -> float32[idx.0, idx.1, n_embd]
        b, t, _ = x.shape
        for block in self.blocks:
            x = block(x)  # -> float32[b, t, n_embd]
        last = x[:, -1]  # -> float32[b, n_embd]
"""
    assert_hints(ATTENTION.format("float32") + stack)


def test_a_name_has_the_meaning_of_its_own_class():
    assert_hints("""
        class Inner(nn.Module):
            def __init__(self, dim):
                super().__init__()
                self.layer = nn.Linear(dim, dim)

            def forward(self, x):
                y = self.layer(x)  # -> float32[n, dim]
                return y

        class Outer(nn.Module):
            def __init__(self, dim):
                super().__init__()
                self.up, self.inner = nn.Linear(dim, 2 * dim), Inner(2 * dim)

            def forward(self, x):
                n, _ = x.shape
                y = self.inner(self.up(x))  # -> float32[n, 2 * dim]
    """)


def test_a_variable_that_has_changed_no_longer_names_the_axis():
    assert_hints("""
        def halve(x: torch.Tensor):
            h, w = x.shape
            h = h // 2
            y = x.float()  # -> float32[x.0, w]
            z = y[:h].repeat(2, 1)  # -> float32[2 * h, w]
    """)


def test_patterns_and_annotations_name_axes():
    assert_hints("""
        from einops import rearrange
        from jaxtyping import Float32

        def tokens(image: torch.Tensor):
            x = rearrange(image.float(), "b c h w -> b (h w) c")  # -> float32[b, h * w, c]

        def gram(x: Float32[torch.Tensor, "batch width"]):
            n = x.shape[1]
            y = x.T @ x  # -> float32[width, width]
    """)


@pytest.mark.parametrize(
    ("calls", "hint"), [("f(3); f(3)", "3, 6"), ("f(3); f(4)", "n, 2 * n"), ("", "n, 2 * n")]
)
def test_a_number_stands_only_if_every_call_gives_it(calls, hint):
    assert_hints(f"def f(n):\n    x = torch.zeros(n, 2 * n)  # -> float32[{hint}]\n{calls}")


def test_a_call_that_is_not_followed_may_bring_other_sizes():
    body = "".join(f"    x{at} = x + {at}\n" for at in range(80))
    code = f"def f(x):\n{body}    y = x.float()  # -> float32[{{}}]\ndef forward():\n"
    code += "    f(torch.ones(3))\n" * 45 + "    f(torch.ones({}))\nforward()"
    assert_hints(code.format("3", 3))
    assert_hints(code.format("...", 4))


def test_a_model_that_a_factory_returns_is_called_out_of_sight():
    code = """
        class Net(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.layer = kind()

            def forward(self, x):
                y = self.layer(x).float()  # -> float32[{}]

        def test():
            Net(nn.ReLU)(torch.ones(3))
    """
    assert_hints(code.format("3"))
    assert_hints(code.format("...") + "\n        def flat():\n            return Net(nn.Flatten)")


def test_layers_that_change_the_size_are_not_judged_by_the_first():
    assert_hints("""
        class Growing(nn.Module):
            def forward(self, x, steps):
                n, d = x.shape
                x = x.float()
                for _ in range(steps):
                    x = torch.cat([x, x], 1)  # -> float32[n, ?]
    """)


def test_a_rank_is_taken_back_only_from_code_that_always_runs():
    code = """
        def f(x: torch.Tensor, flag):
            y = x.float()  # -> float32[{}]
            if {}:
                a, b = y.shape
    """
    assert_hints(code.format("x.0, x.1", "True"))
    assert_hints(code.format("...", "flag"))


@pytest.mark.parametrize(("rows", "batch"), [(16, "8"), (20, "?")])
def test_the_last_batch_may_be_smaller(rows, batch):
    assert_hints(f"""
        from torch.utils.data import DataLoader, TensorDataset
        for (x,) in DataLoader(TensorDataset(torch.ones({rows}, 2)), 8):  # -> float32[{batch}, 2]
            pass
    """)


def test_what_may_be_no_tensor_gets_a_note_and_no_hint():
    (hint,) = revealed("x = mystery()").hints
    assert hint.text == "" and "`mystery`" in hint.note


def test_a_position_gives_each_facet_with_its_origin_or_the_reason_for_none():
    run = revealed("def f(x: torch.Tensor):\n    n, d = x.shape\n    y = x.half().t()\n    g(y)\n")
    findings_of(IMPORTS + "a, b = torch.load(p).shape")  # another run numbers its unknowns afresh
    explained = run.at(5, 7)
    facts = {fact.facet: fact for fact in explained.facts}
    assert explained.name == "y" and facts["shape"].text == "[d, n]"
    assert [(s.line, s.message) for s in facts["dtype"].trail] == [(4, "`x.half` gives float16")]
    assert facts["device"].text == "unknown"
    assert facts["device"].trail[0].message == "the argument `x` has no caller in sight"
    assert run.at(2, 1) is None


def test_findings_write_sizes_as_hints_do():
    code = "def f(x: torch.Tensor):\n    n, d = x.shape\n    y = torch.zeros(n, 2 * (d // 3) + 1)\n"
    code += "    return y @ torch.zeros(2 * (d // 3), 5)\n"
    (finding,) = findings_of(IMPORTS + code)
    assert "[n, 2 * (d // 3) + 1]" in finding.message
    assert revealed(code).hints[-1].text == "float32[n, 2 * (d // 3) + 1]"


def test_nearly_all_axes_of_the_sample_models_have_names():
    text = (FIXTURES / "hints" / "models.py").read_text().partition("if __name__")[0]
    hints = [hint.text for hint in revealed(text).hints if hint.text]
    assert sum(not re.search(r"\[.*(\?|\.\.\.)", hint) for hint in hints) >= 28
