"""transformers: models and their outputs, `generate`, and `Trainer` with the code that it calls."""

from __future__ import annotations

import re
from collections.abc import Mapping

from tensorlint.events import Failed
from tensorlint.facts import shapes, sizes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import ANY_GPU, CPU, Device, device_of, some_gpu
from tensorlint.facts.dtypes import BFLOAT16, BY_NAME, FLOAT16, INT64, DType
from tensorlint.facts.evidence import Basis, Evidence
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.lineage import Cut, Origin, Site
from tensorlint.facts.objects import Function, Instance
from tensorlint.facts.summary import Sketch, Summary
from tensorlint.facts.tensor import Assumed, Kind, Tensor
from tensorlint.facts.values import (
    FALSE,
    NONE,
    Const,
    Dict,
    Scalar,
    Seq,
    Unknown,
    Value,
    current,
    tuple_of,
)
from tensorlint.library import modules, weights
from tensorlint.library.classes import TRANSFORMER
from tensorlint.library.frameworks import _placement, tokenizers
from tensorlint.library.machine import (
    CONTRACTS,
    Machine,
    Native,
    Summaries,
    methods,
    models,
    new_object,
    properties,
    receiver,
)
from tensorlint.library.numbers import is_none, truth
from tensorlint.library.rows import assume_if_conditional, newest, unknown_result
from tensorlint.ops.call import as_tensor

TRAINER = "transformers.Trainer"
_ARCHITECTURE = "<architecture>"  # a model's slot, and an argument in the origin of its output
_BUILDS = re.compile(
    r"transformers\.(?!TF|Flax|DataCollator)(AutoModel\w*|\w+Model|\w+For[A-Z]\w+)"
    r"(\.from_pretrained|\.from_config|\._from_config)?"
)
_COLLATORS = re.compile(r"transformers\.(DataCollator[A-Z]\w+|DefaultDataCollator)")
_QUANTISES = ("quantization_config", "load_in_8bit", "load_in_4bit")
_MAIN_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_features", "input_values")
_PER_TOKEN = ("ForCausalLM", "ForMaskedLM", "LMHeadModel", "ForTokenClassification")
_LAYERS = frozenset({"hidden_states", "encoder_hidden_states", "decoder_hidden_states"})
_ACTIVATIONS = frozenset(
    {"logits", "last_hidden_state", "pooler_output", "start_logits", "end_logits"}
    | {"encoder_last_hidden_state", "image_embeds", "text_embeds", "logits_per_image"}
)
_USUAL_OUTPUT = Evidence(Basis.FRAMEWORK, "the model's output is that of its kind in transformers")


def built(vm: Machine, name: str, arguments: Arguments, site: Site) -> Value | None:
    """The result of calling a model's or a collator's class, of which there are thousands."""
    if _COLLATORS.fullmatch(name):
        gives = getattr(arguments.keywords.get("return_tensors"), "value", "pt")
        return Native("<collator>", _collate) if gives == "pt" else None
    match = _BUILDS.fullmatch(name)
    if match is None:
        return None
    given, device = arguments.keywords, _mapped_device(vm, arguments, site)
    model = unseen_transformer(vm, site, device)
    vm.heap.store(model, _ARCHITECTURE, Const(match[1]))
    dtype = given.get("dtype") or given.get("torch_dtype")
    if arguments.more_keywords or any(key in given for key in _QUANTISES):
        weights.move(vm, model, site, name, dtype=None)
    elif dtype is not None:
        named = BY_NAME.get(str(dtype.value)) if isinstance(dtype, Const) else dtype
        weights.move(vm, model, site, name, dtype=named if isinstance(named, DType) else None)
    if match[2] == ".from_pretrained":
        vm.heap.store(model, "training", FALSE)
    return model


def unseen_transformer(vm: Machine, site: Site, device: Device | None) -> Instance:
    model = weights.unseen_model(vm, site, device)
    model.library = TRANSFORMER
    return model


def _mapped_device(vm: Machine, arguments: Arguments, site: Site) -> Device | None:
    given = arguments.keywords
    # A quantized model gets hooks that move its inputs.
    if arguments.more_keywords or any(key in given for key in (*_QUANTISES, "device", "tp_plan")):
        return None
    mapping = given.get("device_map", NONE)
    if is_none(mapping):
        return vm.modes.default_device and CPU
    if isinstance(mapping, Dict) and list(mapping.entries) == [""]:
        mapping = mapping.entries[""]
    if isinstance(mapping, Const) and mapping.value == "auto" and "max_memory" not in given:
        # So does one that is spread over several.
        return some_gpu(Basis.GPU_CHOICE, "one GPU holds the whole model", site)
    device = assume_if_conditional(vm, device_of(mapping))
    return device and device.at(site)


@models("transformers.default_data_collator")
def _collate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    return tokenizers.batch(Kind.TORCH, shapes.unknown(), site)


def _main_input(arguments: Arguments) -> tuple[str, Value] | None:
    """Only this must be beside the weights: the model moves masks and labels by itself."""
    if arguments.positional:
        return "", newest(arguments.positional[0])
    given = arguments.keywords
    return next(((key, newest(given[key])) for key in _MAIN_INPUTS if key in given), None)


@methods(TRANSFORMER, "forward", "get_image_features", "get_text_features")
def _forward(vm: Machine, arguments: Arguments, site: Site) -> Value:
    model, given = receiver(arguments), arguments.without_first()
    key, head = _main_input(given) or ("", given.spread or NONE)
    own, architecture = model.get(weights.WEIGHTS), model.get(_ARCHITECTURE) or NONE
    is_text = key == "input_ids" or (not key and _is_per_token(architecture))
    if is_text and isinstance(head, Tensor) and head.is_torch and isinstance(own, Tensor):
        if head.dtype is not None and head.dtype.is_float:
            failure = Failure(Fault.DTYPE, f"takes integer ids, but gets {head.dtype}", head)
            lost = unknown_result("the model fails", given.values(), site)
            event = site, vm.context, vm.modes, "model", TRANSFORMER, {"input": head}, given
            vm.events.append(Failed(*event, failure, lost, model))
            return lost
    output = modules.run_unseen(vm, model, head, given, site)
    if isinstance(output, Tensor) and output.origin is not None and isinstance(own, Tensor):
        # Without `dtype=`, the weights have that of the checkpoint.
        is_half = own.dtype in (FLOAT16, BFLOAT16) and vm.modes.autocast is False
        facts = {_ARCHITECTURE: architecture, "<dtype>": own.dtype if is_half else None}
        facts["<ids>"] = head if is_text else None
        known = {name: fact for name, fact in facts.items() if fact is not None}
        output.origin.arguments = {**output.origin.arguments, **known}
    return output


def _is_per_token(architecture: Value) -> bool:
    return str(getattr(architecture, "value", "")).endswith(_PER_TOKEN)


def is_output(tensor: Tensor) -> bool:
    return tensor.origin is not None and _ARCHITECTURE in tensor.origin.arguments


def note_fields(output: Tensor, fields: Mapping[str, Value]) -> None:
    if output.origin is not None:
        known = {f"<.{name}>": field for name, field in fields.items()}
        output.origin.arguments = {**output.origin.arguments, **known}


def output_field(output: Tensor, name: str) -> Value | None:
    """A field of what was taken for a model's output; None if no output has such a field."""
    facts = output.origin.arguments if output.origin is not None else {}
    if (noted := facts.get(f"<.{name}>")) is not None:
        return current(noted)
    if name not in _ACTIVATIONS and name not in _LAYERS and name != "loss":
        return None
    is_known = _ARCHITECTURE in facts
    if not is_known and name in _LAYERS:
        return None
    why = _USUAL_OUTPUT if is_known else Evidence(Basis.NAME, f"`{name}` is a tensor")
    field = Tensor(Kind.TORCH, None, output.device, output.grad)
    doubted = Assumed.KIND
    if is_known and name == "loss":
        field.shape, doubted = (), doubted | Assumed.SHAPE
    elif is_known:
        if isinstance(dtype := facts.get("<dtype>"), DType):
            field.dtype, doubted = dtype, doubted | Assumed.DTYPE
        if (shape := _field_shape(name, facts[_ARCHITECTURE], facts.get("<ids>"))) is not None:
            field.shape, doubted = shape, doubted | Assumed.SHAPE
        if name == "logits" and _is_per_token(facts[_ARCHITECTURE]):
            field.strides, doubted = shapes.CONTIGUOUS, doubted | Assumed.LAYOUT
    elif name == "logits":
        field.strides, doubted = shapes.CONTIGUOUS, doubted | Assumed.LAYOUT
    site = output.origin and output.origin.site
    field.assumed = output.assumed | (why.at(site) if site and is_known else why).of(doubted)
    field.origin = output.origin
    return Seq("tuple", None, field) if name in _LAYERS else field


def _field_shape(name: str, architecture: Value, ids: Value | None) -> shapes.Shape | None:
    if not isinstance(ids, Tensor) or ids.rank != 2:
        return None
    if name == "logits" and _is_per_token(architecture):
        return ids.shape[0], sizes.fresh("T"), sizes.fresh("classes")
    return None


@methods(TRANSFORMER, "generate")
def _generate(vm: Machine, arguments: Arguments, site: Site) -> Value:
    """It moves the prompt to the model by itself, and runs without grad."""
    model, given = receiver(arguments), arguments.without_first()
    prompt = (_main_input(given) or ("", given.spread or NONE))[1]
    where, source = weights.any_parameter(model).device, as_tensor(prompt)
    is_beside = source is not None and source.device and where and source.device.type == where.type
    is_beside = is_beside or (source is not None and source.on_accelerator)
    device = source.device if source is not None and is_beside else None
    why = Evidence(Basis.FRAMEWORK, "`generate` gives the ids of tokens", site)
    ids = Tensor(Kind.TORCH, None, device, False, assumed=why.of(Assumed.KIND))
    if "return_dict_in_generate" not in given.keywords and _is_per_token(
        model.get(_ARCHITECTURE) or NONE
    ):
        ids.dtype, ids.assumed = INT64, why.of(Assumed.KIND | Assumed.DTYPE)
    ids.origin = Origin("generate", f"{TRANSFORMER}.generate", site, (), {}, Cut.INDICES)
    return ids


@methods(TRANSFORMER, "parallelize", "deparallelize")
def _parallelize(vm: Machine, arguments: Arguments, site: Site) -> Value:
    weights.move(vm, receiver(arguments), site, f"{TRANSFORMER}.parallelize", device=None)
    return NONE


@properties(TRANSFORMER, "dtype")
def _dtype(vm: Machine, arguments: Arguments, site: Site) -> Value:
    dtype = weights.any_parameter(receiver(arguments)).dtype
    is_chosen = dtype in (FLOAT16, BFLOAT16)
    return dtype if dtype and is_chosen else Unknown("the dtype of a checkpoint", name="dtype")


@models("transformers.TrainingArguments", "transformers.Seq2SeqTrainingArguments")
def _training_arguments(vm: Machine, arguments: Arguments, site: Site) -> Value:
    on_cpu = any(truth(arguments.keywords.get(key, FALSE)) for key in ("use_cpu", "no_cuda"))
    device = _placement.chosen_device("`Trainer`", site, on_cpu=on_cpu)
    return new_object(vm, "transformers.TrainingArguments", {"device": device})


@methods(TRAINER, "__init__")
def _build_trainer(vm: Machine, arguments: Arguments, site: Site) -> Value:
    trainer, model = receiver(arguments), arguments.get(1, "model")
    settings = arguments.get(2, "args")
    device = _placement.device_in(settings) if isinstance(settings, Instance) else None
    device = device or _placement.chosen_device("`Trainer`", site)
    if isinstance(model, Instance) and model.is_module:
        is_mapped = weights.any_parameter(model).device is None
        weights.move(vm, model, site, TRAINER, device=None if is_mapped else device, dtype=None)
        for member in weights.tree(model):
            vm.heap.store(member, "training", Scalar("bool"))
        vm.heap.store(trainer, "model", model)
    metrics = arguments.keywords.get("compute_metrics")
    # One with a second parameter is for `batch_eval_metrics`, and gets tensors.
    if isinstance(metrics, Function) and len(metrics.node.parameters) == 1:
        modes, vm.modes = vm.modes, vm.modes._replace(grad=False)
        vm.call(metrics, Arguments((_prediction(site),)), site)
        vm.modes = modes
    return NONE


def _prediction(site: Site) -> Value:
    why = Evidence(Basis.FRAMEWORK, "`Trainer` gives `compute_metrics` NumPy arrays", site)
    fields = [Tensor(Kind.NUMPY, None, CPU, False, assumed=why.of(Assumed.KIND)) for _ in range(2)]
    for field in fields:
        field.origin = Origin("gather", f"{TRAINER}.evaluate", site, (), {})
    return tuple_of(*fields, fields=("predictions", "label_ids"))


_MODEL = Sketch(
    Evidence(Basis.FRAMEWORK, "`Trainer` has moved the model to a GPU"),
    device=ANY_GPU,
    is_model=True,
)
_BATCH = Sketch(Evidence(Basis.FRAMEWORK, "`Trainer` has moved the batch to a GPU"), device=ANY_GPU)


class _Hooks(Summaries):
    def of_entry(
        self, vm: Machine, function: Function, instance: Instance | None
    ) -> Summary | None:
        name = function.node.name
        bases = instance.cls.library_bases if instance and instance.cls else ()
        if name.startswith("on_") and "transformers.TrainerCallback" in bases:
            return Summary({"model": _MODEL})
        if name not in ("compute_loss", "training_step", "prediction_step"):
            return None
        if instance is None or instance.library != TRAINER:
            return None
        # `training_step` calls `backward` itself, and `prediction_step` switches grad off itself.
        return Summary({0: _MODEL, 1: _BATCH}, returns_loss=name == "compute_loss")


CONTRACTS.append(_Hooks())
