import json
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "fixtures" / "recording"
INSTALLED = FIXTURES / "installed" / "site-packages"
RECORD = Path(".tensorlint-facts.json")


def edit(path, *changes):
    text = Path(path).read_text()
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text)


def entries():
    files = json.loads(RECORD.read_text())["files"]
    return {entry["name"]: entry for each in files.values() for entry in each.values()}
