"""The rules on saved tensors, freed graphs, indices, narrow integers and quantization."""

import ast
import warnings

import pytest
import torch

from tensorlint.rules.catalogue import find_rule
from tests.rules.marked import IMPORTS, fixed, fixture_of, lint, marked_lines, reported_lines, run

# What torch says of each rule's fault.
ERRORS = {
    "inplace-on-saved": "modified by an inplace operation",
    "graph-reused": "backward through the graph a second time",
    "index-out-of-range": "out of (range|bounds)|smaller than num_classes",
    "int-overflow": "^$",
    "quantized-op": "(?i)quantized|QUInt8|QInt8|same dtype|empty_strided|unsupported",
}


def functions_of(name):
    rule = find_rule(name)
    text = fixture_of(rule)
    marked = marked_lines(text, rule.code)
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef) and len(node.args.args) == len(node.args.defaults):
            is_faulty = any(node.lineno <= line <= node.end_lineno for line in marked)
            yield pytest.param(name, node.name, is_faulty, id=node.name)


@pytest.mark.parametrize("name", [*ERRORS, "quantization-skipped"])
def test_reports_exactly_the_marked_lines(name, tmp_path):
    rule = find_rule(name)
    text = fixture_of(rule)
    assert reported_lines(tmp_path, text, rule.code) == marked_lines(text, rule.code) != []


@pytest.mark.parametrize(
    ("name", "function", "is_faulty"), [each for name in ERRORS for each in functions_of(name)]
)
def test_torch_agrees_with_the_marks(name, function, is_faulty):
    variables = {}
    exec(fixture_of(find_rule(name)), variables)
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if is_faulty:
            with pytest.raises(Exception, match=ERRORS[name]):
                variables[function]()
        else:
            variables[function]()


LAYER = "layer, x = nn.Linear(4, 4), torch.randn(2, 4)\n"
MODULE = "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("TNS405", LAYER + "h = layer(x).relu()\nh *= x + 1\nh.sum().backward()\n"),
        ("TNS405", LAYER + "F.dropout(layer(x).tanh(), inplace=True).sum().backward()\n"),
        (
            "TNS308",
            "a = torch.randint(99, (8, 8), dtype=torch.int8)\nassert (a @ a.T).min() > 127\n",
        ),
        (
            "TNS605",
            "q = torch.quantize_per_tensor(torch.ones(4), 0.5, 0, torch.qint8)\n"
            "assert q.sum() == 4\n",
        ),
        (
            "TNS606",
            "net = nn.Sequential(nn.Linear(4, 4))\ntorch.ao.quantization.quantize_dynamic(net)\n"
            "assert type(net[0]) is not nn.Linear\n",
        ),
        (
            "TNS708",
            MODULE + "        self.w = nn.Parameter(torch.ones(2)) * 0.5\n"
            "assert next(Net().parameters()).sum() == 1\n",
        ),
        (
            "TNS709",
            MODULE + "    def forward(self, x):\n        return F.dropout(x, 0.5)\n"
            "assert Net().eval()(torch.ones(99)).all()\n",
        ),
        (
            "TNS709",
            MODULE + "    def forward(self, x):\n"
            "        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)\n"
            "assert (Net().eval()(torch.ones(1, 9, 4)) - 1).abs().max() < 1e-5\n",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_fix_mends_the_program(code, body, tmp_path):
    with pytest.raises((AssertionError, RuntimeError, StopIteration)):
        run(body)
    assert [
        finding["fix"]["applicability"] for finding in lint(tmp_path, IMPORTS + body, code)
    ] == ["unsafe"]
    run(fixed(tmp_path, body, code))
