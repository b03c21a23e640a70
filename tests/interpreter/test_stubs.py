"""`.pyi` files that say what functions return."""

import re

import pytest

from tests.analysis.support import ROOT
from tests.library.configuration.support import findings, gaps, trail

HEAD = "from jaxtyping import Float, Float32; from torch import Tensor\n"
EMBED = HEAD + 'def embed(text) -> Float[Tensor, "batch WIDTH"]: ...\n'


def test_the_example_of_the_manual(tmp_path):
    manual = (ROOT / "docs" / "usage.md").read_text().partition("## Stubs")[2]
    stub, script = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[:2]
    assert findings(tmp_path, script) == []
    (finding,) = findings(tmp_path, script, {"stubs/scanner.pyi": stub})
    assert (finding.code[:4], finding.severity) == ("TNS3", "warning")
    assert "stub" in finding.evidence and ("scanner.pyi", 6) in trail(finding)
    assert findings(tmp_path, script, {"stubs/scanner.pyi": stub.replace("64", "32")}) == []


@pytest.mark.parametrize(
    ("path", "stub", "call"),
    [
        ("vec.pyi", EMBED, "vec.embed('a')"),
        ("typings/vec/__init__.pyi", EMBED, "vec.embed('a')"),
        ("stubs/vec/text.pyi", EMBED, "vec.text.embed('a')"),
        ("own.pyi", EMBED, "own.embed('a')"),
        (
            "own.pyi",
            'def pair(text) -> tuple[Float[Tensor, "... WIDTH"], int]: ...',
            "own.pair('a')[0]",
        ),
        (
            "vec.pyi",
            'class Index:\n    def find(self) -> list[Float[Tensor, "WIDTH"]]: ...\n'
            "def load() -> Index: ...",
            "vec.Index().find()[0] + vec.load().find()[0]",
        ),
        (
            "vec.pyi",
            'Rows = Float32[Tensor, "n WIDTH"]\nclass Batch(TypedDict):\n    x: Rows\n'
            "def read() -> Batch: ...",
            "vec.read()['x']",
        ),
        (
            "vec.pyi",
            'def flip(x: Float[Tensor, "a b"]) -> Float[Tensor, "b a"]: ...',
            "vec.flip(torch.ones(WIDTH, 3))",
        ),
        ("vec.pyi", 'def top(k: int) -> Float[Tensor, "*batch {k}"]: ...', "vec.top(k=WIDTH)"),
    ],
)
def test_a_declared_size_gives_a_warning(path, stub, call, tmp_path):
    own = "import pickle\ndef embed(text): return pickle.loads(text)\ndef pair(t): return t.x, 1"

    def found(width):
        script = f"import own, vec\nnn.Linear(8, 2)({call})".replace("WIDTH", width)
        return findings(tmp_path, script, {path: stub.replace("WIDTH", width), "own.py": own})

    assert found("8") == []
    (finding,) = found("6")
    assert (finding.code, finding.severity) == ("TNS501", "warning")
    assert path.rpartition("/")[2] in dict(trail(finding))


def test_a_broken_stub_is_a_gap(tmp_path):
    script = "import vec\nnn.Linear(8, 2)(vec.embed('a'))"
    files = {"vec.pyi": EMBED.replace("WIDTH", "6") + "def (:"}
    assert findings(tmp_path, script, files) == []
    assert gaps(tmp_path, script, files) == ["`vec.pyi` is not read: it is not valid Python"]
