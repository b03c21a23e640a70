"""The pinned real code that the benchmark and the ecosystem check run on.

A corpus folder holds `libs/<name>/<name>/` (unzipped wheels) and `repos/<name>/`.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.clones import Clones

CHECKOUT = Path(__file__).resolve().parent.parent
DOWNLOADS = CHECKOUT / ".corpus"

LIBRARIES = {
    "timm": "1.0.32",
    "kornia": "0.9.2",
    "torchmetrics": "1.9.0",
    "ultralytics": "8.4.190",
    "diffusers": "0.43.0",
    "transformers": "5.27.1",
}
REPOSITORIES = {
    "examples": ("pytorch", "77f55b912142e11fcfdf5b530231fb9c52f181e8"),
    "cleanrl": ("vwxyzjn", "fe8d8a03c41a7ef5b523e2e354bd01c363e786bb"),
    "pytorch-tutorial": ("yunjey", "0500d3df5a2a8080ccfccbc00aca0eacc21818db"),
    "Pytorch-UNet": ("milesial", "21d7850f2af30a9695bbeea75f3136aa538cfc4a"),
    "yolov5": ("ultralytics", "5081342f04fb287fc2e5f2b5a4e06752b7937b1c"),
    "TTS": ("coqui-ai", "dbf1a08a0d4e47fdad6172e433eeb34bc6b13b4e"),
}
PROJECTS = (*LIBRARIES, *REPOSITORIES)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--corpus",
        type=Path,
        metavar="DIR",
        help="a folder that already holds libs/<name>/ and repos/<name>/ "
        "(default: download into .corpus/)",
    )
    parser.add_argument(
        "--clones",
        type=Path,
        metavar="DIR",
        help="a folder that already holds a clone of each repository, as OWNER+NAME "
        "(default: fetch from GitHub into .corpus/clones/)",
    )


def clones_in(folder: Path | None) -> Clones:
    return Clones(folder) if folder else Clones(DOWNLOADS / "clones", "https://github.com")


def working_copy(name: str, options: argparse.Namespace, parent: Path) -> Path:
    """A project of its own to run in, out of reach of this checkout's settings and ignore rules."""
    corpus, copy = options.corpus, parent / name
    if name in REPOSITORIES and (options.clones or not corpus):
        owner, commit = REPOSITORIES[name]
        clones_in(options.clones).unpack(f"{owner}/{name}", commit, copy)
        return copy
    original = (corpus or DOWNLOADS) / ("libs" if name in LIBRARIES else "repos") / name
    if not original.is_dir():
        if corpus is not None:
            raise SystemExit(f"{original} is not a folder")
        _download(name, original)
    for pattern in ("*.py", "*.ipynb", "pyproject.toml", "setup.cfg"):
        for path in original.rglob(pattern):
            if path.is_file():
                target = copy / path.relative_to(original)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
                times = path.stat()
                os.utime(target, ns=(times.st_atime_ns, times.st_mtime_ns))
    (copy / "pyproject.toml").touch()
    return copy


def _download(name: str, destination: Path) -> None:
    print(f"downloading {name}", file=sys.stderr)
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place only when whole, so that an interrupted download is made again.
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        tree = Path(scratch, "tree")
        pin = f"{name}=={LIBRARIES[name]}"
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        must_run([*pip, "--only-binary", ":all:", "--dest", scratch, pin])
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(tree)
        tree.rename(destination)


def must_run(command: list[str | Path]) -> None:
    if status := subprocess.run(command).returncode:
        raise SystemExit(f"`{' '.join(map(str, command))}` ended with status {status}")
