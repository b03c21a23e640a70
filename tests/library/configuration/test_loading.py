"""How programs get at their options. Each has a width that fits, and one that fails."""

import textwrap

import pytest

from tests.library.configuration.support import findings, trail

YAML = "seed: 1\nmodel:\n  name: Net\n  width: WIDTH\n"
JSON = '{\n\t"seed": 1, "b": {}, "a,": ["]", 1e-3],\n\t"model": {"name": "Net",\n\t"width": WIDTH}}'
LOAD = 'raw = yaml.safe_load(open("conf/base.yaml"))\n'
USE = "\nnn.Linear(8, 2)(nn.Linear(4, width)(torch.randn(3, 4)))\n"

FROM_FILES = {
    "literal path": LOAD + 'width = raw["model"]["width"]',
    "default path": """
        parser = argparse.ArgumentParser()
        parser.add_argument("-c", "--config", type=str, default="conf/base.yaml")
        with open(parser.parse_args().config) as file:
            width = yaml.load(file, Loader=yaml.FullLoader)["model"].get("width", 8)
        """,
    "default name": """
        parser = argparse.ArgumentParser()
        parser.add_argument("--name", default="base")
        args = parser.parse_args()
        width = yaml.safe_load(open(f"conf/{args.name}.yaml").read())["model"]["width"]
        """,
    "beside the file": """
        path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "conf", "base.json")
        width = json.load(open(path))["model"]["width"]
        """,
    "pathlib": """
        def load(path: str = "base.json"):
            return json.loads((Path(__file__).resolve().parents[0] / "conf" / path).read_text())
        width = int(load()["model"]["width"])
        """,
    "handler": """
        with Path("conf/base.yaml").open() as file:
            try:
                raw = yaml.safe_load(file)
            except yaml.YAMLError as error:
                print(error)
        width = raw["model"]["width"]
        """,
    "namespace": LOAD + 'width = argparse.Namespace(**raw["model"]).width',
    "easydict": LOAD + "from easydict import EasyDict\nwidth = EasyDict(raw).model.width",
    "munch": LOAD + "import munch\nwidth = munch.munchify(raw).model.width",
    "logged": LOAD + 'import wandb\nwandb.init(config=raw)\nwidth = raw["model"]["width"]',
    "copied": LOAD + 'import copy\nwidth = {**copy.deepcopy(raw)["model"], "a": 1}["width"]',
    "into arguments": LOAD
    + textwrap.dedent("""
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=8)
        args = parser.parse_args()
        vars(args).update(raw["model"])
        width = args.width
        """),
    "as defaults": LOAD
    + textwrap.dedent("""
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=8)
        parser.set_defaults(**raw["model"])
        width = parser.parse_args().width
        """),
    "unless overridden": LOAD
    + textwrap.dedent("""
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=None)
        args = parser.parse_args()
        if args.width is not None:
            raw["model"]["width"] = args.width
        width = raw["model"]["width"]
        """),
    "own attribute dict": LOAD
    + textwrap.dedent("""
        class AttrDict(dict):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.__dict__ = self
        width = AttrDict(raw["model"]).width
        """),
    "nested namespaces": LOAD
    + textwrap.dedent("""
        def convert(options):
            space = argparse.Namespace()
            for key, value in options.items():
                setattr(space, key, convert(value) if isinstance(value, dict) else value)
            return space
        width = convert(raw).model.width
        """),
    "own class": LOAD
    + textwrap.dedent("""
        class Options:
            def __init__(self, **given):
                for key, value in given.items():
                    if type(value) == dict:
                        value = Options(**value)
                    self.__dict__[key] = value
        width = Options(**raw).model.width
        """),
    "dataclass": LOAD
    + textwrap.dedent("""
        import dataclasses
        @dataclasses.dataclass
        class Model:
            name: str
            width: int = 8
        width = Model(**raw["model"]).width
        """),
    "pydantic": LOAD
    + textwrap.dedent("""
        import pydantic
        class Model(pydantic.BaseModel):
            width: int = pydantic.Field(8)
        width = Model(**raw["model"]).width
        """),
    "converted recursively": LOAD
    + textwrap.dedent("""
        def convert(value):
            if isinstance(value, dict):
                return argparse.Namespace(**{k: convert(v) for k, v in value.items()})
            return value
        width = convert(raw).model.width
        """),
    "forwarded attributes": """
        class Options:
            def __init__(self):
                self._raw = yaml.safe_load(open(os.environ.get("CONFIG", "conf/base.yaml")))
            def __getattr__(self, name):
                return self._raw[name]
        width = Options().model["width"]
        """,
    "or": LOAD
    + textwrap.dedent("""
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int)
        width = parser.parse_args().width or raw["model"]["width"]
        """),
    "omegaconf": """
        from omegaconf import OmegaConf
        cfg = OmegaConf.merge({"size": "${model.width}"}, OmegaConf.load("conf/base.yaml"))
        width = OmegaConf.merge(cfg, OmegaConf.from_cli()).size
        """,
    "hydra": """
        with hydra.initialize(version_base=None, config_path="conf"):
            width = hydra.compose(config_name="base").model.width
        """,
    "yacs": """
        from defaults import cfg
        cfg.merge_from_file("conf/base.yaml")
        cfg.freeze()
        width = cfg.model.width
        """,
    "loaded by a module": 'from loaded import raw\nwidth = raw["model"]["width"]',
}
MODULES = {
    "defaults.py": """
        from yacs.config import CfgNode
        _C = CfgNode()
        _C.model = CfgNode()
        _C.model.width = 8
        cfg = _C
        """,
    "loaded.py": """
        import yaml
        with open("conf/base.yaml") as file:
            raw = yaml.safe_load(file)
        """,
}
FROM_CODE = {
    "argparse": """
        import argparse
        parser = argparse.ArgumentParser()

        parser.add_argument("--width", type=int, default="WIDTH")
        options = parser.parse_args()
        """,
    "list default": """
        import argparse
        parser = argparse.ArgumentParser()

        parser.add_argument("--widths", type=int, nargs="+", default=[WIDTH, 2])
        options = parser.parse_args()
        options.width = options.widths[0]
        """,
    "easydict": """
        from easydict import EasyDict
        options = EasyDict()
        options.seed = 1
        options.width = WIDTH
        """,
    "tyro": """
        import dataclasses, tyro
        @dataclasses.dataclass
        class Options:
            width: int = WIDTH
        options = tyro.cli(Options)
        """,
    "transformers": """
        import dataclasses, transformers
        @dataclasses.dataclass
        class Options:
            width: int = dataclasses.field(default=WIDTH)
        options = transformers.HfArgumentParser(Options).parse_args_into_dataclasses()[0]
        """,
}


@pytest.mark.parametrize("way", FROM_FILES)
def test_a_size_from_a_file_gives_a_warning_that_shows_its_line(way, tmp_path):
    def found(width):
        files = {"conf/base.yaml": YAML, "conf/base.json": JSON}
        files = {name: text.replace("WIDTH", width) for name, text in files.items()}
        return findings(tmp_path, textwrap.dedent(FROM_FILES[way]) + USE, files | MODULES)

    assert found("8") == []
    (finding,) = found("6")
    assert (finding.code, finding.severity) == ("TNS501", "warning")
    assert "configuration" in finding.evidence
    assert {("base.yaml", 4), ("base.json", 4)} & set(trail(finding))


@pytest.mark.parametrize("way", FROM_CODE)
def test_a_default_in_another_module_gives_a_warning_that_shows_its_line(way, tmp_path):
    def found(width):
        files = {"settings.py": FROM_CODE[way].replace("WIDTH", width)}
        return findings(
            tmp_path, "from settings import options\nwidth = options.width" + USE, files
        )

    assert found("8") == []
    (finding,) = found("6")
    assert (finding.code, finding.severity, finding.evidence) == ("TNS501", "warning", ("default",))
    assert ("settings.py", 5) in trail(finding)


@pytest.mark.parametrize(
    "change",
    [
        'raw["model"]["width"] = len(os.listdir())',
        'raw["model"].update(json.loads(input()))',
        'raw["model"][input()] = 8',
    ],
)
def test_a_value_that_the_program_replaces_is_forgotten(change, tmp_path):
    files = {"conf/base.yaml": YAML.replace("WIDTH", "6")}
    rest = '\nwidth = raw["model"]["width"]' + USE
    assert len(findings(tmp_path, LOAD + rest, files)) == 1
    assert findings(tmp_path, LOAD + change + rest, files) == []


RECURRENT = """
    class Tagger(nn.Module):
        def __init__(self, width, both_ways=False):
            super().__init__()
            self.rnn = nn.GRU(4, width, bidirectional=both_ways, batch_first=True)
            self.head = nn.Linear(HEAD, 2)
        def forward(self, x):
            return self.head(self.rnn(x)[0])
    Tagger(**yaml.safe_load(open("c.yaml")))(torch.randn(3, 5, 4))
    """


def test_a_flag_from_a_file_shapes_layers_and_picks_among_sizes(tmp_path):
    files = {"c.yaml": "width: 6\nboth_ways: true\n"}

    def found(head):
        return findings(tmp_path, RECURRENT.replace("HEAD", head), files)

    assert found("2 * width if both_ways else width") == []
    assert [f.severity for f in found("width")] == ["warning"]
    assert [f.severity for f in found("width if both_ways else 2 * width")] == ["warning"]


ARMS = """
    cfg = yaml.safe_load(open("c.yaml"))
    layer, x = nn.Linear(cfg["inputs"], 2), torch.randn(3, 4)
    if cfg["paired"]:
        layer(torch.cat([x, x], 1))
        x.cuda().numpy()
    """


def test_sizes_of_a_file_do_not_judge_the_arms_that_it_turns_off(tmp_path):
    def codes(paired):
        files = {"c.yaml": f"inputs: 4\npaired: {paired}\n"}
        return [finding.code for finding in findings(tmp_path, ARMS, files)]

    assert codes("true") == ["TNS501", "TNS202"]
    assert codes("false") == ["TNS202"]


@pytest.mark.parametrize(
    "heading",
    [
        'def main(path="c.yaml"):',
        '@click.command()\n@click.option("-p", "--path", default="c.yaml")\ndef main(path):',
    ],
)
def test_a_function_with_no_caller_reads_its_default_path(heading, tmp_path):
    script = f'import click\n{heading}\n    width = yaml.safe_load(open(path))["width"];{USE[1:]}'
    assert findings(tmp_path, script, {"c.yaml": "width: 8"}) == []
    assert len(findings(tmp_path, script, {"c.yaml": "width: 6"})) == 1


@pytest.mark.parametrize(
    "narrowed",
    [
        'torch.ones(3, 16)[:, : cfg["size"]]',
        'F.interpolate(torch.ones(1, 1, 2), scale_factor=cfg["size"] / 2)',
    ],
)
def test_no_size_from_a_file_gives_an_error(narrowed, tmp_path):
    script = f'cfg = yaml.safe_load(open("c.yaml"))\nnn.Linear(8, 2)({narrowed}.relu())'
    assert findings(tmp_path, script, {"c.yaml": "size: 8"}) == []
    assert [f.severity for f in findings(tmp_path, script, {"c.yaml": "size: 6"})] == ["warning"]


def test_a_file_gives_the_number_of_layers(tmp_path):
    script = """
        class Stack(nn.Sequential):
            def __init__(self, depth):
                super().__init__(*[nn.Linear(4, 6) for _ in range(depth)])
        Stack(yaml.safe_load(open("c.yaml"))["depth"])(torch.ones(3, 4))
        """
    assert findings(tmp_path, script, {"c.yaml": "depth: 1"}) == []
    (finding,) = findings(tmp_path, script, {"c.yaml": "depth: 2"})
    assert finding.severity == "warning" and ("c.yaml", 1) in trail(finding)


def _with_default(number):
    return f"""
        parser = argparse.ArgumentParser()
        parser.add_argument("--number", type=int, default={number})
        number = parser.parse_args().number
        """


def test_a_default_gives_the_number_of_layers(tmp_path):
    script = """
        class Dense(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = nn.Sequential(*[nn.Linear(4 + i, 5 + i) for i in range(depth)])
                self.head = nn.Linear(16, 1)
            def forward(self, x):
                return self.head(self.layers(x))
        Dense(number)(torch.ones(3, 4))
        """
    assert findings(tmp_path, _with_default(12) + script) == []
    (finding,) = findings(tmp_path, _with_default(11) + script)
    assert finding.severity == "warning"


def test_a_part_that_an_option_names_is_wrapped_and_the_others_stay(tmp_path):
    script = """
        parser = argparse.ArgumentParser()
        parser.add_argument("--compile", nargs="*", default=["body"])
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(4, 6), nn.Linear(WIDTH, 1)
        net = Net()
        for part in parser.parse_args().compile:
            setattr(net, part, torch.compile(getattr(net, part)))
        net.head(net.body(torch.ones(3, 4)))
        """
    assert findings(tmp_path, script.replace("WIDTH", "6")) == []
    assert [f.code for f in findings(tmp_path, script.replace("WIDTH", "7"))] == ["TNS501"]


@pytest.mark.parametrize("collate", ["None", "collate"])
def test_a_batch_does_not_broadcast_against_another_size(collate, tmp_path):
    script = f"""
        def collate(samples):
            rows, labels = zip(*samples)
            return torch.stack(rows), torch.tensor(labels)
        class Rows(torch.utils.data.Dataset):
            def __getitem__(self, index):
                return torch.ones(4), index
        for x, y in torch.utils.data.DataLoader(Rows(), number, collate_fn={collate}):
            weighted = y * torch.ones(number)
            correct = nn.Linear(4, 3)(x).argmax(AXIS) == y
        """
    assert findings(tmp_path, _with_default(8) + script.replace("AXIS", "1")) == []
    (finding,) = findings(tmp_path, _with_default(8) + script.replace("AXIS", "0"))
    assert (finding.code, finding.severity) == ("TNS501", "warning")
    assert finding.evidence == ("default",)


def test_no_index_from_a_file_gives_an_error(tmp_path):
    script = """
        index = torch.tensor([yaml.safe_load(open("c.yaml"))["pad"]])
        nn.Embedding(10, 4)(index)
        """
    assert findings(tmp_path, script, {"c.yaml": "pad: 9"}) == []
    (finding,) = findings(tmp_path, script, {"c.yaml": "pad: 10"})
    assert finding.severity == "warning" and ("c.yaml", 1) in trail(finding)


def test_a_flag_of_the_command_line_settles_no_size(tmp_path):
    script = """
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=64)
        parser.add_argument("--joined", action="store_true")
        args = parser.parse_args()
        each = args.width // 8 if args.joined else args.width
        if args.joined:
            torch.ones(3, 8, EACH).view(3, args.width)
        """
    assert findings(tmp_path, script.replace("EACH", "each")) == []
    assert len(findings(tmp_path, script.replace("EACH", "args.width"))) == 1
