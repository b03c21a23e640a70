"""The view check against `Tensor.view`, with concrete sizes and with symbolic ones."""

import math

import pytest
import torch

from tensorlint.facts import sizes
from tensorlint.facts.evidence import UNRELATED_SIZES
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.shapes import CONTIGUOUS
from tests.ops.conformance import assert_agrees, facts_of, seeded
from tests.ops.traced import Traced, argument, tensor

B, T, H, D, K = map(sizes.atom, "BTHDK")
PRIMES = {"B": 5, "T": 7, "H": 11, "D": 13}
ELEMENTWISE = (
    lambda x: x + 1,
    lambda x: x * x,
    lambda x: x.double(),
    lambda x: x.clone(),
    lambda x: x.abs(),
    lambda x: (x > 0).float(),
)


def random_step(random, shape):
    """Something to do to a tensor of this shape, which works on facts too."""
    rank = len(shape)
    order, axis = random.sample(range(rank), rank), random.randrange(rank)
    start = random.randrange(shape[axis])
    part = slice(start, random.randint(start + 1, shape[axis]), random.choice((1, 1, 2)))
    wider = [random.choice((1, 3)) if size == 1 else -1 for size in shape]
    steps = [
        lambda x: x.permute(order),
        lambda x: x.transpose(axis, order[0]),
        lambda x: x[(*[slice(None)] * axis, part)],
        lambda x: x.expand(wider),
        lambda x: x.unsqueeze(axis),
        random.choice(ELEMENTWISE),
    ]
    if rank > 1:
        steps.append(lambda x: x.select(axis, start))
    return random.choice(steps)


def random_target(random, shape):
    """The same elements, with neighbouring factors regrouped or, now and then, any of them."""
    factors = [part for size in shape for part in {4: (2, 2), 6: (2, 3)}.get(size, (size,))]
    if random.random() < 0.2:
        random.shuffle(factors)
    cuts = [at for at in range(1, len(factors)) if random.random() < 0.6]
    target = [math.prod(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    if random.random() < 0.3:
        target[random.randrange(len(target))] = -1
    return target


def outcome(action):
    try:
        return action()
    except (Failure, RuntimeError) as error:
        return error


@seeded(60)
def test_concrete_chains_are_judged_exactly(random):
    for _ in range(40):
        real = torch.rand([random.choice((1, 2, 3, 4, 6)) for _ in range(random.randint(1, 4))])
        traced = Traced(facts_of(real))
        for _ in range(random.randint(1, 5)):
            step = random_step(random, real.shape)
            if step in ELEMENTWISE and 1 in real.shape and 0 in real.stride():
                continue  # the result would depend on the stride of an axis of size 1
            real, traced = step(real), step(traced)
        assert traced.facts.strides is not None
        target = random_target(random, real.shape)
        viewed = outcome(lambda: real.view(target))  # noqa: B023
        claimed = outcome(lambda: traced.view(target))  # noqa: B023
        assert isinstance(claimed, Failure) == isinstance(viewed, RuntimeError)
        if isinstance(claimed, Failure):
            assert claimed.fault is Fault.VIEW and claimed.assumed is None
        reshaped = traced.reshape(target).facts
        assert reshaped.strides is not None
        assert (reshaped.base is None) == isinstance(viewed, RuntimeError)
        assert_agrees(reshaped, real.reshape(target))


@seeded(40)
def test_symbolic_chains_are_judged_exactly_when_the_target_regroups_their_sizes(random):
    for _ in range(15):
        real, traced = torch.empty(*PRIMES.values()), tensor(B, T, H, D)
        for _ in range(random.randint(1, 3)):
            order = random.sample(range(4), 4)
            step = random.choice((lambda x: x.permute(order), lambda x: x[:, 1:], *ELEMENTWISE[:1]))  # noqa: B023
            real, traced = step(real), step(traced)
        cuts = [at for at in (1, 2, 3) if random.random() < 0.5]
        groups = [slice(a, b) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        symbolic = [sizes.product(traced.facts.shape[group]) for group in groups]
        viewed = outcome(lambda: real.view([math.prod(real.shape[g]) for g in groups]))  # noqa: B023
        claimed = outcome(lambda: traced.view(symbolic))  # noqa: B023
        assert isinstance(claimed, Failure) == isinstance(viewed, RuntimeError)
        if not isinstance(claimed, Failure):
            assert_agrees(claimed.facts, viewed, PRIMES)


def top_k(maxk, k):
    _, pred = argument("output").topk(maxk, 1, True, True)
    pred = pred.t()
    correct = pred.eq(argument("target").view(1, -1).expand_as(pred))
    return correct[:k].view(-1)


BLOCKED = {
    "top-k": lambda: top_k(argument("maxk"), argument("k")),
    "top-5": lambda: top_k(5, 5),
    "top-5 of unknown": lambda: top_k(argument("maxk"), 5),
    "unknown rank": lambda: argument().transpose(0, 1).view(-1),
    "last two axes": lambda: argument().transpose(-1, -2).view(-1),
    "both ends": lambda: argument().transpose(1, -1).view(-1),
    "merged heads": lambda: tensor(B, H, T, D).transpose(1, 2).view(B, T, H * D),
    "merged heads, inferred": lambda: tensor(B, H, T, D).transpose(1, 2).view(B, -1, K),
    "batch and time": lambda: tensor(B, T, D).transpose(0, 1).view(-1, K),
    "shifted logits": lambda: tensor(B, T, D)[:, :-1].view(-1, D),
    "shifted labels": lambda: argument()[:, 1:].view(-1),
    "a chunk": lambda: tensor(B, T, 3 * D).chunk(3, -1)[0].view(B, -1),
    "expanded": lambda: tensor(B, 1, D).expand(B, T, D).view(B * T, D),
    "through arithmetic": lambda: (tensor(B, T, D).transpose(1, 2) * argument()).view(B, -1),
    "after a split": lambda: tensor(B, T, D).mT.reshape(B, D, H, K).view(-1),
}
ALLOWED = {
    "top-1": lambda: top_k(5, 1),
    "split axis": lambda: tensor(B, T, D).transpose(1, 2).view(B, D, H, K),
    "adjacent axes": lambda: tensor(B, D, H, T).permute(0, 2, 3, 1).view(B, -1, D),
    "split and merged again": lambda: (
        tensor(B, T, D).transpose(1, 2).view(B, D, H, K).permute(0, 2, 3, 1).view(-1, D)
    ),
    "heads of a chunk": lambda: tensor(B, T, 3 * D).chunk(3, -1)[0].view(B * T, H, D // H),
    "moved axis of size 1": lambda: tensor(B, 1, D).transpose(0, 1).view(-1),
    "transposed back": lambda: argument().transpose(0, 1).transpose(0, 1).view(-1),
    "size said to be 1": lambda: tensor(B, T, D).transpose(1, 2).view(B, D),
    "column sliced again": lambda: argument()[:, :1].view(-1, 1)[1:].view(-1),
    "leading slice": lambda: argument()[:K].view(-1),
    "target unknown": lambda: tensor(B, T).t().view(argument("shape")),
    "made contiguous": lambda: argument().transpose(0, 1).contiguous().view(-1),
}


@pytest.mark.parametrize("case", BLOCKED)
def test_blocked_unless_some_size_is_1(case):
    with pytest.raises(Failure) as raised:
        BLOCKED[case]()
    assert (raised.value.fault, raised.value.assumed) == (Fault.VIEW, UNRELATED_SIZES)


@pytest.mark.parametrize("case", ALLOWED)
def test_allowed(case):
    assert ALLOWED[case]().facts.base is not None


def test_a_symbolic_batch_leaves_a_concrete_failure_certain():
    with pytest.raises(Failure) as raised:
        tensor(B, 4, 5).transpose(1, 2).view(B, -1)
    assert raised.value.assumed is None


def test_reshape_is_a_view_a_copy_or_undecided():
    moved = tensor(B, T, D).transpose(1, 2)
    view, copy, undecided = (
        moved.reshape(target).facts for target in ((B, D, H, K), (B, -1), (K, H, K, -1))
    )
    assert view.base is not None and isinstance(view.strides, tuple)
    assert copy.base is None and copy.strides is CONTIGUOUS
    assert undecided.base is None and undecided.strides is None
