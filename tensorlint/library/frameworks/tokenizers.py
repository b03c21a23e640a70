"""What the tokenizers, processors and collators of transformers give: a batch on the CPU.

They come from anywhere, so it is the `return_tensors=` of the call that shows one.
"""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU, Device
from tensorlint.facts.dtypes import INT64, DType
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.join import scalar_type
from tensorlint.facts.lineage import Origin, Site
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import Const, Dict, Presumed, Seq, Unknown, Value
from tensorlint.library.frameworks import _placement
from tensorlint.library.machine import Machine, first, methods
from tensorlint.library.rows import contents
from tensorlint.library.unseen import kept_facts
from tensorlint.mentions import last_name

_KINDS = {"pt": Kind.TORCH, "np": Kind.NUMPY}
_NAME = "transformers.BatchEncoding"


def encoded(vm: Machine, arguments: Arguments, site: Site) -> Value | None:
    """The result of a call of unknown code, if it is that of a tokenizer or a processor."""
    asked = arguments.keywords.get("return_tensors")
    kind = _KINDS.get(str(asked.value)) if isinstance(asked, Const) else None
    method = last_name(getattr(site.node, "func", None))
    if kind is None or "device" in arguments.keywords or method.startswith("post_process"):
        return None
    pictures = [arguments.keywords.get(key) for key in ("images", "videos")]
    tensors = [value for value in arguments.values() if isinstance(value, Tensor | Seq)]
    if "Collator" in method or kept_facts(vm, [*filter(None, pictures), *tensors], site).device:
        return None  # an image processor leaves tensors on the GPU that they come from
    if method == "encode":
        return _field(kind, INT64, (1, sizes.fresh("T")), site)
    if method == "apply_chat_template":  # the ids before transformers 5, and a batch since
        return _field(Kind.MAYBE, None, shapes.unknown(), site) if kind is Kind.TORCH else None
    return batch(kind, _shape(arguments.get(0, "text"), method), site)


def _shape(text: Value | None, method: str) -> shapes.Shape:
    if method != "pad" and text is not None and scalar_type(text) == "str":
        return 1, sizes.fresh("T")
    items = text.items if isinstance(text, Seq) else None
    if method != "pad" and items and all(scalar_type(item) == "str" for item in items):
        return len(items), sizes.fresh("T")
    return shapes.unknown()


def batch(kind: Kind, shape: shapes.Shape, site: Site) -> Dict:
    entries = {name: _field(kind, INT64, shape, site) for name in ("input_ids", "attention_mask")}
    # An audio processor's mask is int32, and the ids may be missing: this stands for the rest.
    entries["attention_mask"].dtype = None
    rest = Unknown("a field of a tokenizer's batch")
    rest.origin = Origin("tokenize", _NAME, site, (), {})
    if kind is Kind.TORCH:
        rest.presumed = Presumed(Device("cpu", _evidence(site)))
    return Dict(dict(entries.items()), rest)


def _evidence(site: Site) -> Evidence:
    return Evidence(Basis.FRAMEWORK, "this tokenizer or processor gives tensors on the CPU", site)


def _field(kind: Kind, dtype: DType | None, shape: shapes.Shape, site: Site) -> Tensor:
    why = _evidence(site)
    device = CPU if kind is Kind.NUMPY else Device("cpu", why)
    field = Tensor(kind, dtype, device, False, shape, shapes.CONTIGUOUS)
    if shapes.rank(shape) is not None:
        field.assumed = why.of(Assumed.SHAPE)
    field.origin = Origin("tokenize", _NAME, site, (), {})
    return field


def is_batch(mapping: Dict) -> bool:
    return mapping.rest is not None and getattr(mapping.rest.origin, "name", "") == _NAME


def note_walk(vm: Machine, mapping: Dict, site: Site) -> None:
    """`for key in batch:` may move any field in place, under tests that cannot be decided."""
    if is_batch(mapping) and not any(getattr(v, "on_accelerator", 0) for v in contents(mapping)):
        vm.heap.replace(mapping, _placement.placed(mapping, None, f"{_NAME}.to", site))


@methods("builtins.dict", "to")
def _to(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """A plain dict has no such method. A batch moves in place, and a cast spares its integers."""
    whole, probe = first(arguments), Tensor(Kind.TORCH, device=Device("cpu"))
    target = vm.call_method(probe, "to", arguments.without_first(), site)
    if not isinstance(target, Tensor) or target.device is probe.device:
        return whole
    return vm.heap.replace(whole, _placement.placed(whole, target.device, f"{_NAME}.to", site))
