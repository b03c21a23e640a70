"""What the proofs take for granted about each call holds on real torch and NumPy."""

import inspect
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tensorlint.rules._fixes import vocabulary as words


def argument_lists():
    def x(*shape):
        return torch.rand(*shape or (2, 2)) + 0.5

    index, mask = torch.zeros(2, 2, dtype=torch.long), torch.ones(2, 2, dtype=torch.bool)
    rests = [(), (0,), (1,), (x(),), (0, 1), (1, 1), (0, 0, 1), (0, 1, 1), ((2, 2),), (0, (2, 1))]
    rests += [((2, 2), 1.0), (0, index), (0, index[0]), (mask,), (mask, 0.0), ((0,),), (0.5,)]
    yield from ((x(), *rest) for rest in rests)
    yield from [([x()],), (x(2), x(2)), (x(1, 2, 2),) * 2, (index[0],), ("ij->ji", x()), (x(1),)]
    yield from [(np.ones(2),), (x(1).requires_grad_(),), (x().numpy(), float), (np.ones(2), 50)]


def calls_that_work(function):
    """The tensors and arrays among each call's arguments, their earlier values, and its result."""
    for arguments in argument_lists():
        given = [a[0] if isinstance(a, list) else a for a in arguments]
        given = [torch.as_tensor(a).detach() for a in given if hasattr(a, "shape")]
        before = [tensor.clone() for tensor in given]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield given, before, function(*arguments)
        except Exception:
            continue


def shares_memory(result, given):
    parts = result if isinstance(result, tuple) else (result,)
    arrays = [p.detach().numpy() if torch.is_tensor(p) else p for p in parts if hasattr(p, "shape")]
    return any(np.shares_memory(array, tensor.numpy()) for array in arrays for tensor in given)


NOT_TRIED = {"cuda", "save", "savetxt"}


def test_no_call_changes_an_argument_and_only_the_listed_ones_share():
    fresh, passing = words.COMPUTING | words.MEASURING, words.SHARING | words.CONVERTING
    for name in sorted((fresh | passing) - NOT_TRIED):
        functions = [getattr(owner, name, None) for owner in (torch, torch.Tensor)]
        calls = [call for f in functions if callable(f) for call in calls_that_work(f)]
        if name in words.COMPUTING | words.SHARING:
            assert all(torch.is_tensor(result) for *_, result in calls), name
        if hasattr(np, name):  # only the first argument counts: the next may be `out`
            for given, before, result in calls_that_work(getattr(np, name)):
                calls += [(given[:1], before[:1], result)] * (len(given) == 1)
        assert calls, name
        for given, before, result in calls:
            assert all(map(torch.equal, given, before)), name
            assert name in passing or not shares_memory(result, given), name


@pytest.mark.parametrize("namespace", [nn, F])
def test_the_place_of_inplace(namespace):
    known = words.COMPUTING_LAYERS | words.SHARING_LAYERS
    checked = set()
    for name, member in vars(namespace).items():
        plain = name.lower().replace("_", "")
        if plain in known and (inspect.isclass(member) or inspect.isfunction(member)):
            parameters = list(inspect.signature(member).parameters)
            if "inplace" in parameters:
                offset = 0 if namespace is nn else 2 if "dropout" in plain else 1
                assert parameters.index("inplace") == words.INPLACE_POSITION[plain] + offset, name
                checked.add(plain)
    assert checked == set(words.INPLACE_POSITION)
