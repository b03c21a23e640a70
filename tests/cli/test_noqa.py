"""A comment that hides a finding from the real flake8 hides it from the command."""

import random

from tests.cli.support import python, write

CODES = ["TNS801", "TNS8", "TNS101", "E501", "T1", "E501x", "TNS801x"]
OTHER_ENTRIES = ["legacy-code", "TNS", "tns801", "why", "", "501"]
STATEMENTS = [
    "torch.symeig(y)  {}",
    "torch.symeig(y, '{}')",
    "torch.symeig(y, '''\n{}\n''')",
    "torch.symeig(y, '''\n''')  {}",
    "torch.symeig(y) + \\\n    1  {}",
    "torch.symeig(y,\n    1)  {}",
    "(  {}\ntorch.symeig(y))",
    "{}\ntorch.symeig(y)",
]


def comment(chance, words, entries):
    listed = chance.choice([",", ", ", " ", " ,"]).join(chance.sample(entries, chance.randrange(3)))
    colon = chance.choice([":", ": ", ": ", ":  ", " : ", "", "-"])
    return chance.choice(words) + colon + listed + chance.choice(["", " why", "  # more"])


def program(words, entries):
    chance = random.Random(0)
    statements = (
        chance.choice(STATEMENTS).format(comment(chance, words, entries)) for _ in range(400)
    )
    return "import torch\n" + "\n".join(statements) + "\n"


def flake8_places(select):
    done = python(
        "-m", "flake8", "--isolated", "--jobs=1", f"--select={select}", "--format=%(path)s %(row)d"
    )
    return sorted({(path[2:], int(row)) for path, row in map(str.split, done.out.splitlines())})


def test_comments_in_flake8s_spelling_mean_what_they_mean_to_its_own_checks(check):
    words = ["# noqa", "# NOQA", "# type: ignore # noqa", "## noqa"]
    files = {"a.py": program(words, CODES)}
    for index, line in enumerate(
        ["# flake8: noqa", " # flake8=noqa: E501", "a = 1  # flake8: noqa"]
    ):
        files[f"b{index}.py"] = f"import torch\n{line}\ntorch.symeig(y)\n"
    # F821 stands in for our rule, so that the plugin's own reading has no part in the answer.
    write(
        {name: text.replace("TNS8", "F8").replace("F801", "F821") for name, text in files.items()}
    )
    theirs = flake8_places("F821")
    write(files)
    assert [place[:2] for place in check().places] == theirs
    assert 100 < len(theirs) < 300


def test_the_command_and_the_plugin_agree_on_every_spelling(check):
    write({"a.py": program(["# noqa", "#noqa", "#  noqa", "# noqas"], CODES + OTHER_ENTRIES)})
    ours = [place[:2] for place in check().places]
    assert ours == flake8_places("TNS") and 100 < len(ours) < 300
