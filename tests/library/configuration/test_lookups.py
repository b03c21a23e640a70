"""Classes that are found by name: in dicts, modules and registries."""

import textwrap

import pytest

from tests.library.configuration.support import findings, trail

NETS = """
    from torch import nn
    from .tables import BACKBONES, register

    @register("wide")
    @BACKBONES.register()
    class Wide(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 8)
        def forward(self, x):
            return self.layer(x)

    @register(name="narrow")
    @BACKBONES.register()
    class Narrow(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 6)
        def forward(self, x):
            return self.layer(x)
    """
TABLES = """
    class Registry:
        def __init__(self):
            self.known = {}
        def register(self):
            return lambda cls: self.known.setdefault(cls.__name__, cls)
        def get(self, name):
            return self.known.get(name)

    BACKBONES = Registry()
    MODELS = {}

    def register(name):
        def add(cls):
            MODELS[name] = cls
            return cls
        return add

    def make(name):
        return MODELS[name]()
    """
PACKAGE = {"zoo/__init__.py": "from . import nets", "zoo/nets.py": NETS, "zoo/tables.py": TABLES}
START = """
    import importlib
    from zoo import nets, tables
    from zoo.nets import Narrow, Wide
    name = yaml.safe_load(open("c.yaml"))["model"]
    """
WAYS = {
    "dict": 'model = {"Wide": Wide, "Narrow": Narrow}[name]()',
    "dict get": 'model = {"wide": Wide, "narrow": Narrow}.get(name.lower())()',
    "getattr": "model = getattr(nets, name)()",
    "module dict": "model = nets.__dict__[name]()",
    "globals": "model = globals()[name]()",
    "eval": 'model = eval("nets." + name)()',
    "import": 'model = getattr(importlib.import_module("zoo.nets"), name)()',
    "dotted path": """
        module, cls = f"zoo.nets.{name}".rsplit(".", 1)
        model = getattr(importlib.import_module(module), cls)()
        """,
    "decorated dict": "model = tables.make(name.lower())",
    "registry": "model = tables.BACKBONES.get(name)()",
    "registry build": 'model = tables.BACKBONES.build({"type": name})',
    "hydra": 'model = hydra.utils.instantiate({"_target_": "zoo.nets." + name})',
    "factory": """
        def build(name):
            if name == "Wide":
                return Wide()
            elif name == "Narrow":
                return Narrow()
            raise ValueError(name)
        model = build(name)
        """,
}
USE = "\nnn.Linear(8, 2)(model(torch.randn(3, 4)))\n"


@pytest.mark.parametrize("way", WAYS)
def test_a_class_that_a_file_names_gives_a_warning_that_shows_its_line(way, tmp_path):
    def found(name):
        script = textwrap.dedent(START) + textwrap.dedent(WAYS[way]) + USE
        return findings(tmp_path, script, PACKAGE | {"c.yaml": f"seed: 1\nmodel: {name}\n"})

    assert found("Wide") == []
    assert not any("configuration" in finding.evidence for finding in found("Unheard"))
    (finding,) = found("Narrow")
    assert (finding.code, finding.severity) == ("TNS501", "warning")
    assert ("c.yaml", 2) in trail(finding)


def test_a_chosen_class_does_not_answer_for_the_arm_of_another(tmp_path):
    script = """
        from zoo.nets import Narrow, Wide
        parser = argparse.ArgumentParser()
        parser.add_argument("--model", default="narrow")
        args = parser.parse_args()
        model = {"wide": Wide, "narrow": Narrow}[args.model]()
        if args.model == "ARM":
            nn.Linear(8, 2)(model(torch.randn(3, 4)))
        """
    assert findings(tmp_path, script.replace("ARM", "wide"), PACKAGE) == []
    assert len(findings(tmp_path, script.replace("ARM", "narrow"), PACKAGE)) == 1
