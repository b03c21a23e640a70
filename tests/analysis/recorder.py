"""Runs programs on real torch and records the tensors that they assign.

Each line of input is `[OUTPUT_FOLDER, PROGRAM...]` in JSON. `OUTPUT_FOLDER/N.hints` may hold hints
to compare. Each program runs in a fork, so torch is imported once and no state leaks between them.
"""

import ast
import gc
import json
import os
import random
import sys
import tempfile
import warnings
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", MPLBACKEND="Agg")

import cv2  # noqa: F401
import matplotlib.pyplot  # noqa: F401
import numpy as np
import pandas  # noqa: F401
import sklearn.metrics  # noqa: F401
import torch
import torch._dynamo  # optimizers import it on first use
from readings import Reader


class Instrument(ast.NodeTransformer):
    def visit_Assign(self, node):
        return [node, *self.records(node.targets)]

    def visit_FunctionDef(self, node):
        self.generic_visit(node)
        node.body.insert(
            0 if ast.get_docstring(node) is None else 1, ast.parse("_enter_()").body[0]
        )
        if node.name == "__init__":
            node.body.append(ast.parse("_built_()").body[0])
        return node

    def visit_AugAssign(self, node):
        return [node, *self.records([node.target])]

    def visit_For(self, node):
        self.generic_visit(node)
        node.body[:0] = self.records([node.target])
        return node

    def records(self, targets):
        statements = []
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                statements += self.records(target.elts)
            elif isinstance(target, ast.Name | ast.Attribute) and ast.unparse(target) != "_":
                place = f"{target.lineno}:{target.col_offset + 1}"
                record = ast.parse(f"_record_({place!r}, {ast.unparse(target)})").body[0]
                statements.append(record)
        return statements


def run(program, output):
    seen, hints = {}, output.with_suffix(".hints")
    reader = Reader(str(program), json.loads(hints.read_text()) if hints.exists() else {})

    def record(place, value):
        if type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided:
            dtype = str(value.dtype).removeprefix("torch.")
            facts = (dtype, tuple(value.shape), value.stride(), value.requires_grad)
            seen.setdefault(place, set()).add(facts)
            reader.check(place, value, sys._getframe(1))

    tree = ast.fix_missing_locations(Instrument().visit(ast.parse(program.read_text())))
    module = type(sys)("__main__")
    module._record_, module.__file__ = record, str(program)
    module._enter_ = lambda: reader.enter(sys._getframe(1))
    module._built_ = lambda: reader.built(sys._getframe(1))
    sys.modules["__main__"], sys.argv = module, [str(program)]
    sys.path.insert(0, str(program.parent))
    error = None
    try:
        exec(compile(tree, str(program), "exec"), module.__dict__)
    except BaseException as raised:
        error = None if isinstance(raised, SystemExit) and not raised.code else repr(raised)
    result = {"error": error, "seen": {place: list(facts) for place, facts in seen.items()}}
    result |= {"wrong hints": sorted(reader.wrong), "formulas": len(reader.formulas)}
    output.write_text(json.dumps(result))


def run_all(folder, *programs):
    for index, program in enumerate(programs):
        if (child := os.fork()) == 0:
            for stream in range(3):  # they belong to the requests
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            os.chdir(tempfile.mkdtemp(dir=folder))
            for seed in (torch.manual_seed, np.random.seed, random.seed):
                seed(0)
            run(program, folder / f"{index}.json")
            os._exit(0)
        os.waitpid(child, 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    gc.freeze()  # or each fork copies the whole heap at its first collection
    for request in sys.stdin:
        run_all(*map(Path, json.loads(request)))
        print("done", flush=True)
