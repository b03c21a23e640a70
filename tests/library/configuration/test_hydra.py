"""Hydra and OmegaConf themselves judge what the analyser makes of a configuration."""

import sys

import hydra
import pytest
import torch
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from tests.analysis.support import review_of
from tests.library.configuration.support import UNKNOWN, findings, gaps, lay_out, result, trail

MAIN = """
    @hydra.main(version_base=None, config_path="conf", config_name="main")
    def main(cfg):
        result = cfg
    main()
    """
GROUPS = {
    "model/small.yaml": "width: 4\nhead: {classes: 2}\n",
    "model/large.yaml": "defaults: [small, _self_]\nwidth: 64\n",
    "model/nested.yaml": "defaults:\n- block: conv\n- /data@source: toy\ndepth: 3\n",
    "model/top.yaml": "\n# @package _global_\nseed: 7\nmodel: {width: 1}\n",
    "model/moved.yaml": "# @package net.body\nwidth: 5\n",
    "model/block/conv.yaml": "# Too late for a header:\n# @package _global_\nkernel: 3\n",
    "model/block/dense.yaml": "units: 9\n",
    "data/toy.yaml": "size: 8\nshape: [1, '${..size}']\n",
    "data/real.yaml": "size: 32\n",
    "run/big.yaml": "# @package _global_\ndefaults:\n- override /model: large\nmodel: {width: 6}\n",
    "common.yaml": "seed: 3\nrate: 0.5\n",
}
MAINS = [
    "defaults: [{model: small}, {data: toy}, _self_]\nmodel: {width: 5}\n",
    "defaults: [_self_, {model: small.yaml}]\nmodel: {width: 5, extra: true}\n",
    "defaults: [{model: small}]\nmodel: {width: 5}\n",
    "defaults: [{model: large}]\n",
    "defaults: [{model: nested}, {override model/block: dense}]\n",
    "defaults: [{model: top}]\n",
    "defaults: [{model: moved}]\n",
    "defaults: [{model: nested}]\n",
    "defaults: [{model@teacher: moved}, {model@student: large}, {data@_global_: real}]\n",
    "defaults: [common, model/small, data/real@other, _self_]\nrate: 0.1\n",
    "defaults: [_self_, {model: small}, {run: big}]\n",
    "defaults: [{model: [small, top]}, {data: null}, {optional run: absent}]\n",
    "defaults: [{model: small}, {override hydra/job_logging: disabled}]\nhydra: {run: {dir: x}}\n",
    "defaults: [{model: small}, _self_]\nmodel:\n  width: ???\n",
    "defaults: [{data: toy}]\na: ${data.shape[1]}\nb: ${data}\nc: n${a}_${b.size}\n",
    "a: 1\nd: {e: '${..a}', f: '${.e}'}\n",
    "base: &base {a: 1, b: 2}\nother: {<<: *base, b: 3}\nsame: *base\nflag: yes\nnone: ~\n",
]


@pytest.mark.filterwarnings("ignore:.*_self_")
@pytest.mark.parametrize("main", MAINS)
def test_composes_as_hydra_does(main, tmp_path):
    files = {f"conf/{name}": text for name, text in (GROUPS | {"main.yaml": main}).items()}
    found = result(tmp_path, MAIN, files)
    with hydra.initialize_config_dir(str(tmp_path / "conf"), version_base=None):
        assert found == OmegaConf.to_container(hydra.compose("main"), resolve=True)


STORED = """
import dataclasses
from hydra.core.config_store import ConfigStore
@dataclasses.dataclass
class Model:
    width: int = 4
    depth: int = 2
@dataclasses.dataclass
class Schema:
    seed: int = 1
    size: int = "${model.width}"
    model: Model = dataclasses.field(default_factory=Model)
ConfigStore.instance().store(name="schema", node=Schema)
"""


def test_composes_a_stored_schema_as_hydra_does(tmp_path, monkeypatch):
    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    files = {"conf/main.yaml": "defaults: [schema, _self_]\nmodel: {width: 9}\n"}
    found = result(tmp_path, STORED + MAIN.replace("\n    ", "\n"), files)
    exec(STORED, {"__name__": "builtins"})
    with hydra.initialize_config_dir(str(tmp_path / "conf"), version_base=None):
        assert found == OmegaConf.to_container(hydra.compose("main"), resolve=True)


@pytest.mark.parametrize(
    "steps",
    [
        "cfg.a = 5",
        "cfg['inner']['c'] = 6",
        "cfg = OmegaConf.merge(cfg, {'a': 7, 'inner': {'new': [1, 2]}})",
        "cfg = OmegaConf.merge(cfg, OmegaConf.create({'b': 0}))",
        "cfg.merge_with({'a': 8})",
        "OmegaConf.update(cfg, 'inner.c', 9)",
        "cfg.a = OmegaConf.select(cfg, 'inner.c')",
        "cfg.a = cfg.get('absent', 11)",
    ],
)
def test_changes_reach_references_as_in_omegaconf(steps, tmp_path, monkeypatch):
    script = (
        f"from omegaconf import OmegaConf\ncfg = OmegaConf.load('c.yaml')\n{steps}\n"
        "result = OmegaConf.to_container(cfg, resolve=True)\n"
    )
    files = {"c.yaml": "a: 1\nb: ${a}\ninner:\n  c: 2\n  d: ${b}\nalias: ${inner}\ne: ${inner.c}\n"}
    found, real = result(tmp_path, script, files), {}
    monkeypatch.chdir(tmp_path)
    exec(script, real)
    assert found == real["result"]


def test_what_only_a_run_can_resolve_is_unknown(tmp_path):
    main = "a: ${oc.env:HOME}\nb: ${c}\nc: ${b}\nd: ???\ne: ${nowhere}\nf: x${a}\ng: 1\n"
    assert result(tmp_path, MAIN, {"conf/main.yaml": main}) == dict.fromkeys("abcdef", UNKNOWN) | {
        "g": 1
    }


@pytest.mark.parametrize("choice", ["absent", "???", "${other}"])
def test_a_group_that_cannot_be_read_is_unknown_and_a_gap(choice, tmp_path):
    files = {"conf/main.yaml": f"defaults:\n- _self_\n- model: {choice}\nmodel: {{a: 1}}\nb: 2\n"}
    assert result(tmp_path, MAIN, files) == {"model": UNKNOWN, "b": 2}
    assert len(gaps(tmp_path, MAIN, files)) == 1


def test_files_that_include_each_other_end(tmp_path):
    files = {"conf/main.yaml": "defaults: [main, main, _self_]\n"}
    assert "more than 100 files" in gaps(tmp_path, MAIN, files)[0]


PARTS = """
    from torch import nn
    def stack(width, layer, depth=1):
        return nn.Sequential(layer, nn.Linear(width, depth))
    def lazily(layer):
        import hydra
        return hydra.utils.instantiate(layer)
    """
LINEAR = "{_target_: torch.nn.Linear, in_features: 4, out_features: 6}"


@pytest.mark.parametrize(
    ("node", "call"),
    [
        (LINEAR, "instantiate(node)"),
        (LINEAR, "instantiate(node, out_features=7)"),
        ("{_target_: torch.nn.Linear, _args_: [4, 5]}", "instantiate(node)"),
        ("{_target_: torch.nn.Linear, _partial_: true, out_features: 2}", "instantiate(node)(4)"),
        (f"{{_target_: torch.nn.Sequential, _args_: [{LINEAR}]}}", "instantiate(node)"),
        (f"{{_target_: parts.stack, width: 6, layer: {LINEAR}}}", "instantiate(node)"),
        (
            f"{{_target_: parts.stack, layer: {LINEAR}, depth: 9}}",
            "instantiate(node, 5, layer={'out_features': 5})",
        ),
        (f"{{_target_: parts.lazily, _recursive_: false, layer: {LINEAR}}}", "instantiate(node)"),
        (f"{{first: {LINEAR}}}", "instantiate(node).first"),
    ],
)
def test_instantiates_as_hydra_does(node, call, tmp_path, monkeypatch):
    script = (
        "import torch\nfrom hydra.utils import instantiate\nfrom omegaconf import OmegaConf\n"
        f"node = OmegaConf.load('c.yaml')\nresult = {call}(torch.ones(3, 4))\n"
    )
    path, text = lay_out(tmp_path, script, {"c.yaml": node, "parts.py": PARTS})
    found, real = review_of(text, path).events[-1].value, {}
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec(script, real)
    sys.modules.pop("parts", None)
    assert torch.Size(found.shape) == real["result"].shape


def test_a_main_that_nothing_calls_gets_its_configuration_too(tmp_path):
    script = """
        @hydra.main(config_path="conf", config_name="main")
        def main(cfg):
            hydra.utils.instantiate(cfg.model)(torch.ones(3, 5))
        """
    (finding,) = findings(tmp_path, script, {"conf/main.yaml": f"seed: 1\nmodel: {LINEAR}\n"})
    assert finding.severity == "warning" and ("main.yaml", 2) in trail(finding)
