"""Library classes that have state: their canonical names, and whose methods they inherit."""

from __future__ import annotations

import re
from functools import cache

from tensorlint import conventions
from tensorlint.facts.objects import Class
from tensorlint.library.machine import MODELS, Native
from tensorlint.mentions import mentions_torch
from tensorlint.ops import tables
from tensorlint.ops.model import Layer

MODULE = "torch.nn.Module"
LAYER = "<layer>"  # a row of the tables
UNSEEN_MODEL = "<model>"  # a whole network whose code is not in sight
TRANSFORMER = "transformers.<model>"  # ... and is one of that library's
SEQUENTIAL = "torch.nn.Sequential"
MODULE_LIST = "torch.nn.ModuleList"
MODULE_DICT = "torch.nn.ModuleDict"
WRAPPER = "torch.nn.DataParallel"
DISTRIBUTED = "torch.nn.parallel.DistributedDataParallel"
LIGHTNING = "lightning.LightningModule"
HYPERPARAMETERS = "lightning.<hparams>"
OPTIMIZER = "torch.optim.Optimizer"
SCALER = "torch.amp.GradScaler"
AUTOGRAD_FUNCTION = "torch.autograd.Function"
COMPOSE = "torchvision.transforms.Compose"
QUANTIZATION = ("torch.ao.quantization", "torch.quantization")
QUANT_STUB = "torch.ao.quantization.QuantStub"
DEQUANT_STUB = "torch.ao.quantization.DeQuantStub"
QUANT_WRAPPER = "torch.ao.quantization.QuantWrapper"
FLOAT_FUNCTIONAL = "torch.ao.nn.quantized.FloatFunctional"

_RENAMES = (
    (r"torch\.nn\.modules(\.[a-z_]+)?\.(?=[A-Z])", "torch.nn."),
    (r"torch\.nn\.parameter\.", "torch.nn."),
    (r"torch\.nn\.parallel(\.data_parallel)?\.(?=DataParallel)", "torch.nn."),
    (r"torch\.nn\.parallel\.distributed\.", "torch.nn.parallel."),
    (r"torch\.nn\.utils\.clip_grad\.", "torch.nn.utils."),
    (r"torch\.utils\.data\.(dataset|dataloader|sampler|distributed)\.", "torch.utils.data."),
    (r"torch\.optim\.(?!lr_scheduler|swa_utils)[a-z_]+\.(?=[A-Z])", "torch.optim."),
    (r"torch\.autograd\.(function|variable)\.", "torch.autograd."),
    (r"torch\.autograd\.(grad_mode\.)?(?=no_grad|enable_grad|set_grad_en|inference_m)", "torch."),
    (r"(?<=amp\.)(grad_scaler|autocast_mode)\.", ""),
    (r"^(pytorch_lightning|lightning\.pytorch)\.", "lightning."),
    (r"^(lightning_fabric|lightning\.fabric)\.(fabric\.)?(?=Fabric)", "lightning."),
    (r"^lightning\.(core\.(lightning\.|module\.)?|trainer\.(trainer\.)?)(?=[A-Z])", "lightning."),
    (r"^transformers\.(models\.\w+\.)?(modeling_\w+\.|trainer\w*\.)?(?=[A-Z])", "transformers."),
    (r"^transformers\.Seq2SeqTrainer$", "transformers.Trainer"),
    (r"(?<=quantization\.)stubs\.", ""),
    (r"^typing_extensions\.", "typing."),
)
_ANCESTRY = {
    UNSEEN_MODEL: (UNSEEN_MODEL, MODULE),
    TRANSFORMER: (TRANSFORMER, UNSEEN_MODEL, MODULE),
    MODULE: (MODULE,),
    "torch.jit.ScriptModule": (MODULE,),
    SEQUENTIAL: (SEQUENTIAL, MODULE_LIST, MODULE),
    MODULE_LIST: (MODULE_LIST, MODULE),
    "torch.nn.ParameterList": (MODULE_LIST, MODULE),
    MODULE_DICT: (MODULE_DICT, MODULE),
    "torch.nn.ParameterDict": (MODULE_DICT, MODULE),
    WRAPPER: (WRAPPER, MODULE),
    DISTRIBUTED: (WRAPPER, MODULE),
    LIGHTNING: (LIGHTNING, MODULE),
    "torch.cuda.amp.GradScaler": (SCALER,),
    "torch.GradScaler": (SCALER,),
    HYPERPARAMETERS: (HYPERPARAMETERS,),
    COMPOSE: (COMPOSE,),
    AUTOGRAD_FUNCTION: (AUTOGRAD_FUNCTION,),
    **{
        name.replace(".ao.", home): (name, MODULE)
        for name in (QUANT_STUB, DEQUANT_STUB, QUANT_WRAPPER, FLOAT_FUNCTIONAL)
        for home in (".ao.", ".")
    },
}
_NOT_MODULES = frozenset({"Parameter", "Buffer", "UninitializedParameter", "UninitializedBuffer"})


@cache
def canonical(name: str) -> str:
    if name.count(".") > 2 or not name.startswith("torch.") or "autograd" in name:
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
    return name


@cache
def ancestry(name: str) -> tuple[str, ...]:
    """The classes whose models give this class its methods; empty if it is no such class."""
    if name in _ANCESTRY:
        return _ANCESTRY[name]
    package, _, last = name.rpartition(".")
    if not last[:1].isupper() and last != "from_pretrained":
        return ()
    if isinstance(tables.find(name), Layer):
        return (LAYER, MODULE)
    if package == "torch.optim":
        return (OPTIMIZER,)
    if package == "torch.nn" and last not in _NOT_MODULES:
        return (MODULE,)
    if name.startswith("transformers.") and last.endswith("PreTrainedModel"):
        return (MODULE,)
    return (name,) if f"{name}.__init__" in MODELS else ()


def method_of(class_name: str, attribute: str) -> Native | None:
    for ancestor in ancestry(class_name):
        name = f"{ancestor}.{attribute}"
        if name in MODELS:
            return Native(name, MODELS[name])
    return None


def library_class(cls: Class) -> str:
    """The modelled library class that a user's class derives from, if any."""
    for name in cls.library_bases:
        if ancestry(name):
            return name
    # A base that cannot be read is taken for a module if its name or a `forward` says so.
    if (unseen := cls.unseen_bases) and mentions_torch(cls.members.source):
        if conventions.MODULE_CLASS.fits_any(unseen) or cls.member("forward"):
            return MODULE
    return ""
