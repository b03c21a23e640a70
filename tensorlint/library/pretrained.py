"""Networks that come ready-made."""

from __future__ import annotations

import re

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU
from tensorlint.facts.lineage import Site
from tensorlint.facts.values import Value
from tensorlint.library import weights
from tensorlint.library.frameworks import transformers
from tensorlint.library.machine import Machine

_BUILDERS = re.compile(
    r"torchvision\.models\.(segmentation\.|video\.)?(?!get_|list_|feature_)[a-z]\w*\d\w*"
    r"|torchvision\.models\.(alexnet|googlenet|maxvit_t|swin_\w|convnext_\w+|get_model)"
    r"|timm\.(models\.)?create_model"
    r"|segmentation_models_pytorch\.[A-Z]\w+"
)


def ready_made(vm: Machine, name: str, arguments: Arguments, site: Site) -> Value | None:
    if name.startswith("transformers."):
        return transformers.built(vm, name, arguments, site)
    if _BUILDERS.fullmatch(name) is None:
        return None
    placed = arguments.more_keywords or "device" in arguments.keywords
    model = weights.unseen_model(vm, site, None if placed else vm.modes.default_device and CPU)
    if arguments.more_keywords or "dtype" in arguments.keywords:
        weights.move(vm, model, site, name, dtype=None)
    return model
