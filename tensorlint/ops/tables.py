"""Finding a row by the name that was called. A library's tables load on first use."""

from __future__ import annotations

import importlib
import os
from functools import cache

from tensorlint.facts.values import Value
from tensorlint.ops.model import Layer, Op

# Each library has a folder here, whose modules define any of `OPS`, `LAYERS` and `CONSTANTS`.
_FOLDERS = {
    "torch": ("tensor", "nn"),
    "numpy": ("numpy",),
    "pandas": ("pandas",),
    "PIL": ("imaging",),
    "cv2": ("imaging",),
    "imageio": ("imaging",),
    "skimage": ("imaging",),
    **dict.fromkeys(("decord", "mediapy", "moviepy", "skvideo"), ("imaging",)),
    "torchvision": ("torchvision",),
    "matplotlib": ("science",),
    "seaborn": ("science",),
    "sklearn": ("science",),
    "scipy": ("science", "imaging"),
    "soundfile": ("science",),
    "nibabel": ("science",),
    "einops": ("einops",),
}

Row = Op | Layer | Value


def is_tabled(library: str) -> bool:
    return library in _FOLDERS


def find(name: str) -> Row | None:
    """The row under this exact name, or under a wildcard such as `sklearn.metrics.*`."""
    rows = rows_of(name.partition(".")[0])
    return rows.get(name) or rows.get(name.rpartition(".")[0] + ".*")


def find_op(name: str) -> Op | None:
    row = find(name)
    return row if isinstance(row, Op) else None


@cache
def rows_of(library: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for folder in _FOLDERS.get(library, ()):
        path = os.path.join(os.path.dirname(__file__), folder)
        for filename in sorted(os.listdir(path)):
            if filename.endswith(".py") and not filename.startswith("_"):
                module = importlib.import_module(f"{__package__}.{folder}.{filename[:-3]}")
                for row in (*getattr(module, "OPS", ()), *getattr(module, "LAYERS", ())):
                    rows.update(dict.fromkeys(row.names, row))
                rows.update(getattr(module, "CONSTANTS", {}))
    return rows
