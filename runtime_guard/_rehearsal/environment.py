"""Environment settings for a rehearsal, made before the script imports anything."""

from __future__ import annotations

import os
from pathlib import Path


def prepare(scratch: str) -> None:
    """Keep experiment trackers from recording the run, unless the user has set them."""
    settings = {
        "WANDB_MODE": "disabled",
        "SWANLAB_MODE": "disabled",
        "NEPTUNE_MODE": "debug",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": os.path.join(scratch, "comet"),
        "CLEARML_OFFLINE_MODE": "1",
        "MLFLOW_TRACKING_URI": Path(scratch, "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "USE_HUB_KERNELS": "NO",  # or transformers, seeing CUDA, fetches compiled kernels
    }
    for name, value in settings.items():
        os.environ.setdefault(name, value)
