"""The projects, and how each is run. Unlike the other benchmarks, this one runs what it fetches."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.clones import Clones
from benchmarks.recorded import data

# Imported by a project and not used in training. torchaudio does not load beside a CPU torch.
_UNUSED_IMPORTS = ("torchaudio", "soxr")


@dataclass(frozen=True)
class Project:
    name: str
    repository: str
    commit: str
    write_data: Callable[[Path, np.random.Generator], None]
    commands: tuple[str, ...]  # what follows `python`
    frameworks: tuple[str, ...]  # imported once for all its runs
    resized: tuple[tuple[str, str, str], ...]  # path, pattern, new text: other batches and lengths
    printed_result: str = "$^"  # a pattern for the lines of its output that hold results
    needs_gpu: bool = False
    mistakes: int = 20

    def prepare(self, clones: Clones, root: Path) -> None:
        clones.unpack(self.repository, self.commit, root)
        self.write_data(root, np.random.default_rng(0))

    def resize(self, root: Path) -> None:
        for path, pattern, new in self.resized:
            text, count = re.subn(pattern, new, (root / path).read_text("utf-8"))
            if not count:
                raise SystemExit(f"{self.name}: {path} has no `{pattern}`")
            (root / path).write_text(text, "utf-8")


def write_unused_imports(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _UNUSED_IMPORTS:
        (folder / f"{name}.py").touch()


def _default(path: str, option: str, value: int) -> tuple[str, str, str]:
    return path, rf"""({option}['"],\s*type=int,\s*default=)\d+""", rf"\g<1>{value}"


_RDN = "--num-features 8 --growth-rate 8 --num-blocks 2 --num-layers 2"
_BERT = ("auto.modeling_auto", "auto.tokenization_auto", "bert.modeling_bert")
_CTGAN_TESTS = "tests/integration/synthesizer/test_"

PROJECTS = (
    Project(
        "loop",
        "yjn870/RDN-pytorch",
        "f2641c0817f9e1f72acd961e3ebf42c89778a054",
        data.image_pairs,
        (
            f"train.py --train-file train.h5 --eval-file eval.h5 --outputs-dir out {_RDN}"
            " --patch-size 6 --batch-size 5 --num-epochs 2 --num-workers 1",
            f"test.py --weights-file out/x4/best.pth --image-file picture.png {_RDN}",
        ),
        ("h5py", "tqdm", "PIL.Image"),
        (_default("train.py", "--batch-size", 7), _default("train.py", "--patch-size", 48)),
        printed_result="(?i)psnr",
    ),
    Project(
        "hydra",
        "qq456cvb/Point-Transformers",
        "5f6ef586b24e2e2a53e9ddfed49a00dff69a8d3d",
        data.point_clouds,
        (
            "train_cls.py model=Hengshuang model.nblocks=2 model.nneighbor=4"
            " model.transformer_dim=16 num_point=80 batch_size=5 epoch=1",
        ),
        ("hydra", "tqdm"),
        (
            ("config/cls.yaml", r"batch_size: \d+", "batch_size: 7"),
            ("config/cls.yaml", r"num_point: \d+", "num_point: 2048"),
        ),
        printed_result="Accuracy: .*",
        needs_gpu=True,
    ),
    Project(
        "lightning",
        "CPJKU/beat_this",
        "9d787b9797eaa325856a20897187734175467074",
        data.spectrograms,
        (
            "launch_scripts/train.py --n-layers 1 --transformer-dim 64 --batch-size 2"
            " --train-length 40 --accumulate-grad-batches 1 --max-epochs 1 --val-frequency 1"
            " --num-workers 0 --no-tempo-augmentation --no-pitch-augmentation"
            " --no-mask-augmentation --eval-trim-beats 0 --compile",
        ),
        ("pytorch_lightning", "pandas", "mir_eval", "einops.layers.torch"),
        (
            _default("launch_scripts/train.py", "--batch-size", 7),
            _default("launch_scripts/train.py", "--train-length", 900),
        ),
        printed_result=r"test_\w.*",
        needs_gpu=True,
    ),
    Project(
        "transformers",
        "hiyouga/Dual-Contrastive-Learning",
        "19cb149090f506eff5190bbef126583bad21963b",
        data.sentences_and_bert,
        ("main.py --train_batch_size 5 --test_batch_size 4 --num_epoch 1",),
        tuple(f"transformers.models.{name}" for name in _BERT),
        (
            _default("config.py", "--train_batch_size", 7),
            ("data_utils.py", r"max_length=\d+", "max_length=9"),
        ),
        printed_result="loss: .*",
        mistakes=15,  # it allows no more
    ),
    Project(
        "pytest",
        "sdv-dev/CTGAN",
        "f4fcd21d96e291fb1d6b7a14b83236927560b81e",
        data.nothing,
        (
            f"-m pytest -x -q -s --tb=native -p no:cacheprovider {_CTGAN_TESTS}ctgan.py"
            f"::test_ctgan_dataframe {_CTGAN_TESTS}tvae.py::test_fixed_random_seed",
        ),
        ("rdt", "sklearn.mixture", "tqdm"),
        (
            ("ctgan/synthesizers/ctgan.py", "batch_size=500", "batch_size=70"),
            ("ctgan/synthesizers/tvae.py", "batch_size=500", "batch_size=70"),
            (f"{_CTGAN_TESTS}ctgan.py", r"\b100\)", "130)"),
        ),
    ),
    Project(
        "csv",
        "thuml/Anomaly-Transformer",
        "b0ee470c8012bff857fb600462aec6209c4a18d9",
        data.sensor_tables,
        (
            "main.py --dataset PSM --data_path tables --input_c 25 --output_c 25 --win_size 6"
            " --batch_size 5 --num_epochs 1",
        ),
        ("pandas", "sklearn.preprocessing", "PIL.Image"),
        (_default("main.py", "--batch_size", 7), _default("main.py", "--win_size", 48)),
        printed_result="Train Loss: .*",
        needs_gpu=True,
        mistakes=5,
    ),
)
