"""Which edits leave an entry standing."""

from pathlib import Path

import pytest

from tensorlint import ir
from tensorlint.mentions import last_name
from tensorlint.project.resolver import Project, forget
from tensorlint.project.store import IRStore
from tensorlint.recorded.seals import Seals
from tensorlint.recorded.slices import slices_of
from tests.recorded.support import edit

FILES = {
    "helpers.py": "SUFFIX = '.npy'\ndef path_of(name):\n    return name + SUFFIX\ndef other(): 0",
    "main.py": """\
import lib
from helpers import path_of
parser.add_argument("--mode", default="gray")
parser.add_argument("--lr", default=0.1)
class Reader:
    def __init__(self, args):
        self.store = lib.open(path_of("a"), args.mode, batch_size=4)
        self.count = 0
    def item(self, key, flip=False):
        if flip:
            key = key[::-1]
        found = self.store.fetch(key)
        return found.float()
""",
}


def identity():
    forget()
    seals = Seals(Project(IRStore(None)), str(Path.cwd()))
    source = seals.source_at("main.py")
    values = slices_of(source.body).values.items()
    (made,) = (m for n, m in values if isinstance(n, ir.Call) and last_name(n.func) == "fetch")
    return made.digest, seals.seal(source, made, ())


@pytest.mark.parametrize(
    ("stands", "path", "old", "new"),
    [
        (True, "main.py", ".float()", ""),
        (True, "main.py", "key", "name"),
        (True, "main.py", "found = self.store.fetch(key)", "found = f(self.store.fetch(\nkey,))"),
        (True, "main.py", "class", "# é\n\nimport os\nclass"),
        (True, "main.py", "\n", "\r\n"),
        (True, "main.py", "0.1", "0.2"),
        (True, "main.py", "batch_size=4", "batch_size=8"),
        (True, "main.py", "count = 0", "count = 1"),
        (True, "main.py", "import lib", "import lib\nlib.fit(Reader)"),
        (True, "helpers.py", "other(): 0", "other(): return 1"),
        (False, "main.py", "fetch(key)", "fetch(key, 'f4')"),
        (False, "main.py", "[::-1]", "[::2]"),
        (False, "main.py", "lib.open", "lib.open_raw"),
        (False, "main.py", "import lib", "import other_lib as lib"),
        (False, "main.py", "gray", "colour"),
        (False, "main.py", "self.count = 0", "self.store.half()"),
        (False, "helpers.py", "name + SUFFIX", "name"),
        (False, "helpers.py", ".npy", ".csv"),
    ],
)
def test_only_the_maker_counts(stands, path, old, new):
    for name, text in FILES.items():
        Path(name).write_text(text)
    before = identity()
    edit(path, old, new)
    assert (identity() == before) == stands
