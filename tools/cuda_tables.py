"""Derive the tables of what CUDA accepts from the files of the installed torch.

    python tools/cuda_tables.py [--check]

It needs PyYAML and expecttest, which torch does not, so the tables are shipped.
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torchgen
import yaml

ROOT = Path(__file__).parents[1]
MIXES = ROOT / "tensorlint" / "device_mixes.txt"
KERNELS = ROOT / "runtime_guard" / "_rehearsal" / "kernels.json"
NATIVE = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
AUTOCAST = Path(torch.__file__).parent / "include/ATen/autocast_mode.h"

HALVES = {torch.float16, torch.bfloat16, torch.complex32}
INTEGERS = {torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}

Entries = dict[str, dict[str, Any]]


def native_functions() -> Entries:
    entries = yaml.load(NATIVE.read_text(encoding="utf-8"), Loader=yaml.CSafeLoader)
    return {entry["func"].partition("(")[0]: entry for entry in entries}


def backends(entries: Entries, name: str) -> set[str]:
    entry = entries[name]
    kernel = entries.get(entry.get("structured_delegate", name), entry)
    keys = [*kernel.get("dispatch", ()), *entry.get("dispatch", ())]
    found = {key.strip() for group in keys for key in group.split(",")}
    return found | {"CPU", "CUDA"} if "ufunc_inner_loop" in kernel else found


def checked_ops(entries: Entries) -> list[str]:
    """torchgen checks all operands' devices before each CUDA kernel, unless told not to."""
    return sorted(
        name
        for name, entry in entries.items()
        if "CUDA" in backends(entries, name)
        and entry.get("device_check") != "NoCheck"
        and re.search(r"Tensor.*Tensor|Tensor\S*\[\]", entry["func"].partition(" -> ")[0])
    )


def cpu_only_ops(entries: Entries) -> list[str]:
    return sorted(
        name
        for name in entries
        if "CPU" in (keys := backends(entries, name))
        and not any(key == "CUDA" or key.startswith("Composite") for key in keys)
    )


def autocast_policies() -> dict[str, str]:
    header = AUTOCAST.read_text(encoding="utf-8").replace("\\\n", " ")
    policies = {}
    for policy in ("lower_precision_fp", "fp32", "fp32_set_opt_dtype", "promote"):
        [ops] = re.findall(rf"#define AT_FORALL_{policy.upper()}\(_\)(.*)", header)
        for op, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", ops):
            policies[f"{op}.{overload}".rstrip(".")] = policy
    return policies


def dtype_differences(entries: Entries) -> tuple[dict[str, str], dict[str, str]]:
    """The dtypes that CUDA lacks and that it gains, by torch's database of op tests."""
    from torch.testing._internal import common_cuda

    # The database asks the card which dtypes to list.
    ampere = dict.fromkeys(("SM53OrLater", "SM60OrLater", "SM70OrLater", "SM80OrLater"), True)
    with mock.patch.multiple(common_cuda, **ampere):
        from torch.testing._internal.common_methods_invocations import op_db

    names = {name.partition(".")[0] for name in entries}
    cpu: dict[str, set[torch.dtype]] = {}
    cuda: dict[str, set[torch.dtype]] = {}
    for op in op_db:
        name = op.aten_name.removeprefix("nn.functional.").replace(".", "_")
        if name in names and op.dtypesIfCUDA:
            cpu.setdefault(name, set()).update(op.dtypes)
            cuda.setdefault(name, set()).update(op.dtypesIfCUDA)

    def missing(have: dict[str, set[Any]], lack: dict[str, set[Any]]) -> dict[str, str]:
        sets = {name: (have[name] - lack[name]) & (HALVES | INTEGERS) for name in have}
        return {
            n: " ".join(sorted(str(d)[6:] for d in found)) for n, found in sets.items() if found
        }

    return missing(cpu, cuda), missing(cuda, cpu)


def tables() -> dict[Path, str]:
    entries = native_functions()
    version = ".".join(torch.__version__.split(".")[:2])
    lacks, gains = dtype_differences(entries)
    kernels = {
        "torch": version,
        "autocast": autocast_policies(),
        "cpu_only": cpu_only_ops(entries),
        "lacks": lacks,
        "gains": gains,
    }
    heading = (
        f"# Ops of torch {version} whose operands must all share a device; by tools/cuda_tables.py"
    )
    return {
        MIXES: "\n".join([heading, *checked_ops(entries), ""]),
        KERNELS: json.dumps(kernels, indent=1, sort_keys=True) + "\n",
    }


def main() -> None:
    for path, text in tables().items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path.name} does not match torch {torch.__version__}")


if __name__ == "__main__":
    main()
