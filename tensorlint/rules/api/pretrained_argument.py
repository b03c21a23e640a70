"""A torchvision model is built with `pretrained=`, which torchvision 0.13 deprecated.

It always picks the first weights that were published, not the best ones.

```python
from torchvision import models

net = models.resnet50(pretrained=True)  # expect: TNS806
```

Name the weights. The fix keeps the ones that a classifier had; `weights="DEFAULT"` takes the best.

```python
from torchvision import models

net = models.resnet50(weights="IMAGENET1K_V1")
```

Limits: the release of torchvision is taken to be the one that goes with `--torch-version`, so
nothing is reported before torch 1.12.
"""

import re
from collections.abc import Iterator

from tensorlint import ir
from tensorlint.events import Referenced
from tensorlint.rules._core.report import Remedy, Report, Splice
from tensorlint.rules._core.review import Review
from tensorlint.rules._core.rule import Rule
from tensorlint.rules.api._guards import is_guarded
from tensorlint.rules.api._names import applies

RULE = Rule("TNS806", "pretrained-argument", fixable=True)

_SUCCESSORS = {"pretrained": "weights", "pretrained_backbone": "weights_backbone"}
# Classifiers whose `pretrained=True` means IMAGENET1K_V1. `get_model` can build any kind.
_CLASSIFIER = re.compile(
    r"torchvision\.models\.(?!quantization|detection|segmentation|video|optical_flow)(\w+\.)?"
    r"(?!vit_h_14|regnet_y_128gf|get_model)\w+"
)


@RULE.on(Referenced)
def check(event: Referenced, review: Review) -> Iterator[Report]:
    call, source = event.call, review.source
    if call is None or not event.name.startswith("torchvision.models."):
        return
    for given in call.keywords:
        if given.name in _SUCCESSORS and applies("1.12", review):
            if not is_guarded(source, call, "weights"):
                successor = _SUCCESSORS[given.name]
                weights = _weights(event.name, given.value)
                splice = Splice(given.start, given.end, f"{successor}={weights}")
                yield Report(
                    event.site,
                    f"`{given.name}=` is deprecated since torchvision 0.13",
                    f"pass `{successor}=` with the name of the weights, or None",
                    remedy=Remedy(source, f"pass `{successor}=`", (splice,)) if weights else None,
                    node=call if given.name == "pretrained" else given,
                )


def _weights(builder: str, flag: ir.Expr) -> str | None:
    if not isinstance(flag, ir.Constant):
        return None
    if not flag.value:
        return "None"
    return '"IMAGENET1K_V1"' if flag.value is True and _CLASSIFIER.fullmatch(builder) else None
