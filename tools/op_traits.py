"""Write the table of what each op keeps for backward, and of how it takes quantized tensors.

    python -m tools.op_traits > tensorlint/facts/op_traits.txt

Every sample of every torch row runs on the installed torch. A trait is written down only if all
the samples of all the rows that share a name agree on it. `tensorlint/facts/op_traits.py` reads
the table, and describes its columns.
"""

from __future__ import annotations

import copy
import pkgutil
import random
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.ao import quantization
from torch.utils._pytree import tree_leaves, tree_map

from tensorlint.facts.op_traits import RESULT, WEIGHT, entry_name
from tensorlint.ops import nn, tensor
from tensorlint.ops.model import Layer, Op
from tensorlint.ops.signature import signature
from tests.ops.conformance import arguments_of, run_real
from tests.ops.networks import NetworkInputs, rows_in

Operands = dict[str, Any]


class PlainInputs(NetworkInputs):
    """Contiguous float32 operands with no axis of size 1, for which torch takes no short cut."""

    def __init__(self, *, is_network: bool) -> None:
        super().__init__(random.Random(0))
        self.shape, self.float_type = (4, 4), torch.float32
        self.update({name: self.tensor(4, 4) for name in "xyzfg"}, n=2, k=2, h=4, w=6, d=0, e=1)
        if not is_network:
            self["mask"] = self.tensor(4, 4) > 0.5

    def tensor(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return self._made(shape, dtype, 0.05, 0.95)

    def _made(self, shape: Any, dtype: torch.dtype, low: float, high: float) -> torch.Tensor:
        return torch.as_tensor(self.numbers.uniform(low, high, shape)).to(dtype)


class Trial(NamedTuple):
    """One call that works in float32."""

    entry: str
    operands: Operands
    run: Callable[[Any, Operands], Any]
    layer: torch.nn.Module | None = None


def is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def floats_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if is_float(leaf)]


def mapped(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    if not floats_in(value):
        return value
    return tree_map(lambda leaf: change(leaf.detach().clone()) if is_float(leaf) else leaf, value)


def named(params: str, positional: tuple[Any, ...], keywords: Operands) -> Operands:
    """Arguments by parameter name; those of a `*` are numbered."""
    names = [*signature(params).positional, *(f"*{at}" for at in range(len(positional)))]
    return {**dict(zip(names, positional, strict=False)), **keywords}


def op_trial(op: Op, name: str, sample: str, *, is_network: bool) -> Trial:
    positional, keywords = arguments_of(sample, PlainInputs(is_network=is_network))

    def run(layer: None, operands: Operands) -> Any:
        given = list(operands.values())[: len(positional)]
        return run_real(op, name, given, {key: operands[key] for key in keywords})

    entry = entry_name(name, in_place=keywords.get("inplace", False))
    return Trial(entry, named(op.params, positional, keywords), run)


def layer_trial(row: Layer, name: str, sample: tuple[str, str]) -> Trial:
    inputs = PlainInputs(is_network=True)
    settings, options = arguments_of(sample[0], inputs)
    positional, keywords = arguments_of(sample[1], inputs)

    def run(layer: torch.nn.Module, operands: Operands) -> Any:
        given = list(operands.values())[: len(positional)]
        return layer(*given, **{key: operands[key] for key in keywords})

    entry = entry_name(name, in_place=options.get("inplace", False))
    layer = pkgutil.resolve_name(name)(*settings, **options)
    return Trial(entry, named(row.forward.params, positional, keywords), run, layer)


def trials(is_wanted: Callable[[str], bool]) -> Iterator[Trial]:
    makers = [
        partial(op_trial, op, name, sample, is_network=package is nn)
        for package in (tensor, nn)
        for op in rows_in(package, "OPS")
        for name in op.names
        for sample in op.samples
    ]
    makers += [
        partial(layer_trial, row, name, sample)
        for row in rows_in(nn, "LAYERS")
        for name in row.names
        for sample in row.samples
        # A convolution that pads for itself keeps the padded copy, not its input.
        if ".modules." not in name and "padding_mode" not in sample[0] and "same" not in sample[0]
    ]
    for make in makers:
        if is_wanted(entry_name(make.args[1]).rstrip("_")):
            try:
                trial = make()
                trial.run(trial.layer, mapped(torch.clone, trial.operands))
            except Exception:
                continue  # a sample for other dtypes, or one that is meant to fail
            if floats_in(trial.operands) or trial.layer is not None:
                yield trial


def autograd_facts(trial: Trial) -> Iterator[tuple[str, bool]]:
    """With each operand in turn the only one that needs grad: what is kept, and what is freed."""
    weights = list(trial.layer.parameters()) if trial.layer is not None else []
    trained = [name for name, value in trial.operands.items() if floats_in(value)]
    for driver in trained + [WEIGHT] * bool(weights):
        operands = mapped(torch.clone, trial.operands)
        if driver in operands:
            operands[driver] = mapped(lambda leaf: leaf.requires_grad_().clone(), operands[driver])
        for weight in weights:
            weight.requires_grad_(driver == WEIGHT)
        saved: set[int] = set()

        def pack(kept: torch.Tensor, saved: set[int] = saved) -> torch.Tensor:
            saved.add(kept.untyped_storage().data_ptr())
            return kept.detach()

        try:
            with torch.autograd.graph.saved_tensors_hooks(pack, lambda kept: kept):
                result = trial.run(trial.layer, operands)
            total = next(out for out in floats_in(result) if out.requires_grad).sum()
            total.backward()
        except (RuntimeError, StopIteration):
            continue  # no gradient flows from this operand
        try:
            total.backward()
            yield driver, False
        except RuntimeError:
            yield driver, True
        held = {name: [value] for name, value in operands.items() if value is not result}
        held |= {RESULT: [result], **({WEIGHT: weights} if weights else {})}
        for name, values in held.items():
            if isinstance(values[0], torch.Tensor) and "*" not in name + driver:
                is_kept = any(value.untyped_storage().data_ptr() in saved for value in values)
                yield f"{name}<{driver}", is_kept


def outcome(trial: Trial, layer: Any, quantized: list[str], dtype: torch.dtype) -> str:
    operands = mapped(torch.clone, trial.operands)
    for name in quantized:
        operands[name] = mapped(
            lambda x: torch.quantize_per_tensor(x.float(), 0.01, 0, dtype), operands[name]
        )
    try:
        first, *_ = [*tree_leaves(trial.run(layer, operands)), None]
    except Exception:
        return "fails"
    return "quantized" if getattr(first, "is_quantized", False) else "plain"


def quantized_outcomes(trial: Trial) -> Iterator[str]:
    names = [name for name, value in trial.operands.items() if floats_in(value)]
    layer = trial.layer and trial.layer.eval()
    for dtype in (torch.quint8, torch.qint8) if names else ():
        whole = outcome(trial, layer, names, dtype)
        yield whole
        if whole == "fails":  # then so must each mix with floats
            yield from (outcome(trial, layer, [name], dtype) for name in names)


def converted_outcome(trial: Trial) -> str:
    """What `convert` makes of a layer: one that is "strict" takes quantized input and no other."""
    if type(trial.layer) not in quantization.get_default_static_quant_module_mappings():
        return "same"
    model = torch.nn.Sequential(copy.deepcopy(trial.layer)).eval()
    model.qconfig = quantization.default_qconfig
    try:
        quantization.prepare(model, inplace=True)
        trial.run(model[0], mapped(torch.clone, trial.operands))
        layer = quantization.convert(model)[0]
    except Exception:
        return "fails"
    if outcome(trial, layer, list(trial.operands), torch.quint8) != "quantized":
        return "fails"
    return "strict" if outcome(trial, layer, [], torch.quint8) == "fails" else "lenient"


def agreed(outcomes: set[str]) -> str:
    """What all the calls that work have in common; "fails" if none does."""
    working = outcomes - {"fails"} or outcomes
    return next(iter(working)) if len(working) == 1 else ""


def table(is_wanted: Callable[[str], bool] = bool) -> str:
    holds: dict[str, dict[str, bool]] = defaultdict(dict)
    on_quantized: dict[str, set[str]] = defaultdict(set)
    converted: dict[str, set[str]] = defaultdict(set)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for trial in trials(is_wanted):
            facts = holds[trial.entry]
            for fact, is_true in autograd_facts(trial):
                facts[fact] = facts.get(fact, True) and is_true
            on_quantized[trial.entry].update(quantized_outcomes(trial))
            if trial.layer is not None:
                converted[trial.entry].add(converted_outcome(trial))
        dynamic = quantization.get_default_dynamic_quant_module_mappings()
    swapped = {cls.__name__ for cls in dynamic}
    lines = ["# Generated by tools/op_traits.py"]
    for entry, facts in sorted(holds.items()):
        true = sorted(fact for fact, is_true in facts.items() if is_true)
        columns = (
            ",".join(fact for fact in true if "<" in fact),
            ",".join(fact for fact in true if fact.isidentifier()),
            agreed(on_quantized[entry]),
            agreed(converted[entry]),
            "dynamic" * (entry in swapped),
        )
        if any(columns):
            lines.append(" ".join([entry, *(column or "-" for column in columns)]))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(table())
