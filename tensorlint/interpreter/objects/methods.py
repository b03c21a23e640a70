"""Method calls, and what calling a method shows an unknown receiver to be."""

from __future__ import annotations

from tensorlint import conventions, ir
from tensorlint.facts import shapes
from tensorlint.facts.arguments import Arguments
from tensorlint.facts.devices import CPU
from tensorlint.facts.dtypes import DType
from tensorlint.facts.evidence import PROVED, usually
from tensorlint.facts.join import join_all, scalar_type
from tensorlint.facts.lineage import OPAQUE, Origin, Site
from tensorlint.facts.objects import Instance, Registry
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import (
    Dict,
    External,
    Handle,
    OneOf,
    Role,
    Seq,
    ShapeValue,
    Test,
    Unknown,
    Value,
    current,
    integer,
)
from tensorlint.interpreter import registries
from tensorlint.interpreter.objects import attributes, calls, unknown_code
from tensorlint.interpreter.state import State
from tensorlint.library import containers, modules, weights
from tensorlint.library.frameworks import tokenizers
from tensorlint.library.machine import MODELS
from tensorlint.library.rows import run_tabled
from tensorlint.library.unseen import some_image
from tensorlint.mentions import last_name, methods_defined


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Methods that, among the things PyTorch programs handle, only tensors have.
_TENSOR_ONLY = _words(
    "permute contiguous unsqueeze detach byte long int short bool type_as expand_as view_as "
    "reshape_as masked_fill clamp clamp_min clamp_max dim numel topk softmax log_softmax "
    "sigmoid relu norm chunk unbind narrow index_select unflatten new_zeros new_ones new_full "
    "new_empty new_tensor is_contiguous repeat_interleave movedim unfold matmul mm bmm rsqrt "
    "backward add_ sub_ mul_ div_ copy_ fill_ zero_ clamp_ masked_fill_ scatter_ unsqueeze_ "
    "squeeze_ tril triu roll flip amax amin sin cos log1p masked_select index_add logsumexp "
    "swapdims addcmul addcdiv addcmul_ addcdiv_ lerp_ index_fill index_copy masked_scatter"
)
# Of those, the ones that sockets, turtles and dice have too: evidence only in code about torch.
_EVERYDAY = _words(
    "detach backward flip roll chunk norm dim int long short bool narrow unfold size repeat"
)
# Tensors have these, and so do modules, which they change in place.
_MOVES = frozenset({"to", "cuda", "cpu", "float", "double", "half", "bfloat16", "requires_grad_"})
# These mean much the same on a NumPy array, so the receiver stays in doubt.
_SHARED = _words(
    "transpose reshape squeeze flatten t sum mean clone abs sqrt exp log pow square eq ne gt lt "
    "ge le round argmax item tolist numpy expand gather size view type tanh cumsum add sub mul "
    "div swapaxes ravel diagonal argmin prod std var"
)
_ALSO_LAYERS = _words("softmax log_softmax sigmoid relu tanh norm flatten unflatten unfold")
_ALSO_OF_RECORDS = ("detach", "flip", "roll")
_CONTAINER = frozenset({"values", "keys", "items", "copy", "index", "sort", "pop", "get", "append"})
_MODULE_ONLY = frozenset({"eval", "parameters", "named_parameters", "named_modules"})
_HAS_METHOD = usually(Assumed.KIND, "what has this method is a tensor")


def call_written(vm: State, receiver: Value, name: str, arguments: Arguments, site: Site) -> Value:
    """A method call in the user's code. `model.forward(x)` runs the model as `model(x)` does."""
    if name == "forward" and isinstance(receiver, Instance) and receiver is not vm.context.module:
        if modules.is_called_plainly(receiver) and receiver is not vm.variable("self"):
            name = "__call__"
    return call_method(vm, receiver, name, arguments, site)


def call_method(vm: State, receiver: Value, name: str, arguments: Arguments, site: Site) -> Value:
    result = None
    if type(receiver) is Test:  # `==` of unknowns has a method only if it compared tensors
        receiver = Unknown("a comparison of unknown values")
    if isinstance(receiver, (Tensor, Unknown)):
        if isinstance(receiver.usually, Registry):
            if found := registries.call_method(vm, receiver.usually, name, arguments, site):
                return found
        if _is_module(receiver, name, arguments, site):
            return call_method(
                vm, unknown_code.reveal_model(vm, receiver, site), name, arguments, site
            )
        result = _array_method(vm, receiver, name, arguments, site)
    elif isinstance(receiver, (Seq, Dict)):
        model = MODELS.get(f"builtins.{'list' if isinstance(receiver, Seq) else 'dict'}.{name}")
        if model is not None:
            result = model(vm, arguments.with_first(receiver), site)
            if name in ("items", "keys") and isinstance(receiver, Dict):
                tokenizers.note_walk(vm, receiver, site)
            return result
        if isinstance(receiver, Dict) and name in receiver.entries:
            return calls.call(vm, current(receiver.entries[name]), arguments, site)
        if name in ("update", "extendleft"):
            unknown_code.erase(vm, receiver)
    elif isinstance(receiver, Handle):
        result = run_tabled(vm, f"{receiver.type}.{name}", arguments.with_first(receiver), site)
    elif isinstance(receiver, OneOf):
        if name in _MOVES or name in ("eval", "train"):  # whichever it is, it ends up changed
            changed = (
                call_method(vm, o, name, arguments, site) for o in attributes.present(receiver)
            )
            return join_all(changed) or receiver
        return calls.call_each(
            vm,
            receiver,
            lambda option: call_method(vm, option, name, arguments, site),
        )
    elif scalar_type(receiver) == "str":
        return containers.string_method(receiver, name, arguments)
    elif isinstance(receiver, ShapeValue) and name == "numel":
        return integer(shapes.elements(receiver.shape))
    elif isinstance(receiver, ShapeValue) and name not in dir(tuple):
        containers.forget_sizes(vm, receiver)
        return Unknown("what a list of sizes gives")
    else:
        callee = attributes.read(vm, receiver, name, site)
        if vm.record is not None:
            callee = vm.record.model_called(vm, callee, site) or callee
        if not isinstance(callee, Unknown) or unknown_code.looks_like_model(callee, site, name):
            return calls.call(vm, callee, arguments, site)
        if isinstance(receiver, Instance) and receiver.is_module and conventions.FREEZES.fits(name):
            weights.forget(vm, receiver)
    return result or unknown_code.call_unknown_method(vm, receiver, name, arguments, site)


def _is_module(receiver: Tensor | Unknown, name: str, arguments: Arguments, site: Site) -> bool:
    if isinstance(receiver, Tensor):
        in_doubt = receiver.kind in (Kind.TORCH, Kind.MAYBE) and not receiver.is_torch
        return in_doubt and (name in _MODULE_ONLY or name == "train") and not arguments.positional
    if name in _MODULE_ONLY and not arguments.positional:
        return receiver.role is not Role.FOREIGN and unknown_code.uses_torch(site)
    if name in _MOVES or name in ("train", "forward"):
        method = getattr(site.node, "func", None)
        spelled = last_name(method.value) if isinstance(method, ir.Attribute) else ""
        return unknown_code.looks_like_model(receiver, site, spelled)
    return False


def _array_method(
    vm: State, receiver: Tensor | Unknown, name: str, arguments: Arguments, site: Site
) -> Value | None:
    if isinstance(receiver, Tensor) and receiver.kind is not Kind.MAYBE:
        if name in _CONTAINER and receiver.is_in_doubt:
            return None
        if receiver.kind is Kind.TORCH and receiver.is_in_doubt and name not in _ALSO_OF_RECORDS:
            if _shows_tensor(name, arguments, site):
                sure = receiver.but(assumed=receiver.assumed & ~Assumed.KIND)
                vm.heap.replace(receiver, sure)
                receiver = sure
        result = _run(vm, receiver, name, arguments, site)
        return _still_in_doubt(result) if name in _MOVES and receiver.is_in_doubt else result
    if isinstance(receiver, Unknown) and receiver.role is Role.FOREIGN:
        return None
    if _proves_array(name, arguments):
        array = Tensor(Kind.NUMPY, device=CPU, grad=False)
        array.origin = receiver.origin
        if name == "transpose":  # the parts of an unknown share its origin, but not its memory
            array.origin = Origin(OPAQUE, "", site, (receiver,), {})
        if isinstance(receiver, Unknown) and (plain := receiver.presumed.layout) is not None:
            array.strides, array.assumed = shapes.CONTIGUOUS, plain.of(Assumed.LAYOUT)
        return _run(vm, array, name, arguments, site)
    if _proves_image(name, arguments):
        return _run(vm, some_image(receiver), name, arguments, site)
    if name in _ALSO_LAYERS and isinstance(receiver, Unknown) and _is_given_data(arguments):
        return None  # `block.norm(x)` calls a layer of that name
    if name not in _MOVES and name not in _SHARED and not _proves_tensor(name, arguments):
        return None
    is_tensor = _shows_tensor(name, arguments, site)
    tensor = latent_tensor(receiver) if isinstance(receiver, Unknown) else receiver
    if is_tensor:
        doubt = _HAS_METHOD if name in _ALSO_OF_RECORDS else PROVED
        tensor = tensor.but(kind=Kind.TORCH, assumed=tensor.assumed & ~Assumed.KIND | doubt)
        vm.heap.replace(receiver, tensor)
    elif name == "size" and isinstance(receiver, Unknown):  # `b, c = x.size()` gives its rank
        tensor = attributes.reveal_tensor(vm, receiver)
    elif name in _MOVES:
        if name == "requires_grad_" and isinstance(receiver, Unknown):
            tensor = attributes.reveal_tensor(vm, receiver)
        moved = _still_in_doubt(_run(vm, tensor, name, arguments, site))
        if name in ("to", "cuda"):
            unknown_code.forget_host(vm, receiver)
        return moved
    return _run(vm, tensor, name, arguments, site, tentative=not is_tensor)


def _shows_tensor(name: str, arguments: Arguments, site: Site) -> bool:
    if not _proves_tensor(name, arguments):
        return False
    if name in _EVERYDAY and not unknown_code.uses_torch(site):
        return False
    return name not in _SHARED or name not in methods_defined(site.source)  # `node.expand(moves)`


def _is_given_data(arguments: Arguments) -> bool:
    given = arguments.get(0)
    if isinstance(given, Unknown):
        return not conventions.AXIS.fits(given.name)
    return isinstance(given, Tensor)


def _proves_array(name: str, arguments: Arguments) -> bool:
    """`astype`, or `transpose(2, 0, 1)`: a tensor's takes two axes."""
    if name != "transpose":
        return name == "astype"
    given = arguments.positional
    axes = (given[0].items or ()) if len(given) == 1 and isinstance(given[0], Seq) else given
    return len(axes) > 2 and all(scalar_type(axis) == "int" for axis in axes)


def _proves_image(name: str, arguments: Arguments) -> bool:
    """`convert("RGB")`, or `resize(size, Image.BICUBIC)`."""
    if name == "convert":
        return getattr(arguments.get(0), "value", None) in ("L", "RGB", "RGBA")
    return name in ("resize", "rotate", "transpose") and any(
        isinstance(value, External) and value.name.startswith("PIL.Image.")
        for value in arguments.values()
    )


def _proves_tensor(name: str, arguments: Arguments) -> bool:
    given = arguments.positional
    if name in ("mm", "bmm", "matmul"):
        return not arguments.keywords
    if name == "backward":
        return not given
    if name in ("add", "sub"):
        return list(arguments.keywords) == ["alpha"] and len(given) == 1
    if name == "view":  # NumPy's takes a dtype
        return len(given) > 1 or (
            len(given) == 1
            and (scalar_type(given[0]) == "int" or isinstance(given[0], ShapeValue | Seq))
        )
    if name in ("size", "expand", "repeat"):
        return len(given) >= (1 if name == "size" else 3 if name == "repeat" else 2)
    if name in ("to", "type"):
        return any(
            isinstance(value, DType) and not value.carries_grad for value in arguments.values()
        )
    return name in _TENSOR_ONLY


def _still_in_doubt(result: Value | None) -> Value | None:
    if isinstance(result, Tensor):
        result.assumed |= _HAS_METHOD
    return result


def _run(
    vm: State,
    tensor: Tensor,
    name: str,
    arguments: Arguments,
    site: Site,
    *,
    tentative: bool = False,
) -> Value | None:
    full_name = f"{(Kind.TORCH if tensor.kind is Kind.MAYBE else tensor.kind).value}.{name}"
    arguments = arguments.with_first(tensor)
    model = MODELS.get(full_name)
    if model is not None:
        return model(vm, arguments, site)
    return run_tabled(vm, full_name, arguments, site, tentative=tentative)
