"""Faults beside a tensor of unknown device or dtype, each with the correct code most like it."""

import pytest
import torch

from tests.analysis.support import assert_expected

CASES = {
    "a new tensor meets an unknown one, in a file that uses a GPU": """
        class Agent:
            def explore(self, action):
                return action.clamp(-1, 1) + torch.randn(action.shape)  # expect: TNS205 warning
            def pad(self, states, n):
                return torch.cat([states, torch.zeros(n, 3)])  # expect: TNS205 warning
            def moved_later(self, states, n):
                return torch.cat([states, torch.zeros(n, 3)]).to(self.device)
            def loaded(self, path, n):
                return torch.cat([torch.load(path), torch.zeros(n, 3)])
            def host_work(self, states, array):
                return torch.cat([states, torch.from_numpy(array)])
            def scaled(self, factor):
                return torch.ones(3) * factor
        def probe(batch):
            return nn.Linear(10, 2)(batch["row"])
        def padded_probe(batch):
            return torch.cat([batch["row"], torch.zeros(2, 10)])  # expect: TNS205 warning
    """,
    "a file that never names a device says nothing of one": """
        def pad(states, n):
            return torch.cat([states, torch.zeros(n, 3)])
        class Pad(nn.Module):
            def forward(self, graph):
                return torch.cat([graph.x, torch.zeros(2, 3)])  # expect: TNS205 warning
    """,
    "what is detached is where its model is": """
        class Viewer:
            def show(self, scores):
                return scores.detach().numpy()  # expect: TNS202 warning
            def table(self):
                return self.embedding.weight.data.numpy()  # expect: TNS202 warning
            def copied(self, scores):
                return scores.detach().cpu().numpy()
            def sent(self, sample):
                return sample.to(self.device), self.samples.numpy()
    """,
    "a float64 kernel meets an argument": """
        def blur(x):
            kernel = torch.from_numpy(np.ones((1, 1, 3, 3))).to(x.device)
            F.conv2d(x, kernel.to(x)), F.conv2d(x.double(), kernel)
            return F.conv2d(x, kernel)  # expect: TNS302 warning
    """,
    "an unseen model is where its input was": """
        def train(net, other_net, x, device):
            net(x.to(device))
            other_net(torch.zeros(3, 4))
            return net(torch.zeros(3, 4))  # expect: TNS205 warning
    """,
    "a draw is where its distribution is": """
        def act(policy, state):
            choice = policy(state.cuda())
            choice.sample().cpu().numpy()
            return choice.sample().numpy()  # expect: TNS202 warning
        def jitter(x):
            noise = torch.distributions.Normal(0, 1)
            x.cuda() + noise.sample()
            return x.cuda() + noise.sample(x.shape)  # expect: TNS205 warning
    """,
    "lengths that are moved, or counted from a mask, are on the GPU": """
        from torch.nn.utils.rnn import pack_padded_sequence
        class Encoder(nn.Module):
            def forward(self, x, counts, mask):
                pack_padded_sequence(x, counts), pack_padded_sequence(x, mask.sum(1).cpu())
                return pack_padded_sequence(x, mask.sum(1))  # expect: TNS205 warning
        def pack(x, lengths, device):
            return pack_padded_sequence(x, lengths.to(device))  # expect: TNS205 warning
    """,
    "the seed of a gradient is beside its output": """
        def penalty(x):
            out = x.cuda() * 2
            torch.autograd.grad(out, x, torch.ones_like(out))
            torch.autograd.grad(out.sum(), x, torch.tensor(1.0))
            return torch.autograd.grad(out, x, torch.ones(out.shape))  # expect: TNS205
    """,
    "moved labels index a table on the CPU": """
        def one_hot(labels, n):
            torch.eye(n).cuda()[labels.cuda()]
            return torch.eye(n)[labels.cuda()]  # expect: TNS205 warning
    """,
    "a shifted sequence has gaps, whatever its layout was": """
        def shift(path):
            labels = torch.load(path).long()
            labels[1:].view(-1), labels[:, :1].view(-1), labels[:, 1:].contiguous().view(-1)
            return labels[..., 1:].view(-1)  # expect: TNS101 warning
        def next_token(model, ids):
            logits = model(ids).logits
            flat = logits.view(-1, logits.size(-1))
            return logits[:, :-1].view(-1, logits.size(-1))  # expect: TNS101 warning
    """,
    "a loss is kept in what the caller gave": """
        def train(model, loader, totals, log):
            for x, y in loader:
                loss = F.mse_loss(model(x), y)
                model.zero_grad()
                loss.backward()
                step = {"loss": 0}
                step["loss"] += loss
                log.meter.append(loss)
                totals["loss"] += loss  # expect: TNS404
                log.losses.append(loss)  # expect: TNS404
    """,
    "unseen features are taken without grad": """
        class FeatureLoss(nn.Module):
            def forward(self, output, target):
                with torch.no_grad():
                    made = self.features(output)  # expect: TNS402 warning
                    real = self.features(target)
                return F.l1_loss(made, real)  # expect: TNS402 warning
        class StyleLoss(nn.Module):
            def forward(self, output, target):
                with torch.no_grad():
                    real = self.features(target)
                return F.l1_loss(self.features(output), real)
    """,
    "class weights and kernels need the dtype of what they meet": """
        def from_counts(model, x, y, counts):
            weight = torch.from_numpy(1 / np.bincount(counts)).cuda()
            return F.cross_entropy(model(x), y, weight)  # expect: TNS302 warning
        def from_integers(model, x, y):
            weight = torch.tensor([1, 5]).cuda()
            return F.cross_entropy(model(x), y, weight)  # expect: TNS303 warning
        def from_floats(model, x, y):
            return F.cross_entropy(model(x), y.long(), torch.tensor([1.0, 5.0]).cuda())
        def smooth(x):
            kernel = torch.tensor([[1, 2], [2, 1]]).view(1, 1, 2, 2).to(x.device)
            return F.conv2d(x, kernel)  # expect: TNS303 warning
    """,
    "integers may be multiplied on the CPU": """
        def count(pairs):
            return torch.matmul(torch.eye(5, dtype=torch.long), pairs)
    """,
    "a quotient is no index": """
        def advance(scores, hypotheses, vocabulary_size):
            _, best = scores.view(-1).topk(5)
            return hypotheses[best / vocabulary_size]  # expect: TNS303 warning
        def floored(scores, hypotheses, vocabulary_size):
            _, best = scores.view(-1).topk(5)
            return hypotheses[best // vocabulary_size]
        def keyed(state):
            return state[nn.Linear(2, 2).weight]
    """,
    "what a method or a loader shows to be a tensor does not change in place": """
        class Loss(nn.Module):
            def forward(self, scores, labels, seen):
                labels.view(scores.size())  # expect: TNS206
                seen.add(1)
                return scores - labels
        def predict(network, loader, device):
            for x, graph in loader:
                x.to(device)  # expect: TNS206 warning
                graph.to(device)
                network.predict(x, graph.edges)
        def timed_epoch(model, optimizer, x):
            torch.cuda.synchronize()
            x.permute(0, 2, 1)  # expect: TNS206
            optimizer.zero_grad()
        def timed_op(x):
            torch.cuda.synchronize()
            x.permute(0, 2, 1)
    """,
    "each step of an update needs its underscore": """
        def update(state, p, beta):
            state["mean"].mul(beta).add_(p.grad).div_(2)  # expect: TNS104 warning
            state["square"].mul_(beta).addcmul(p.grad, p.grad)  # expect: TNS206
            p.data.add(state["mean"], alpha=-0.1)  # expect: TNS206
        def mended(state, p, beta, seen):
            state["mean"].mul_(beta).add_(p.grad).float()
            state["square"].copy_(p.grad.mul(2).add_(1))
            seen.data.add(p)
            return p.div(2).clamp_(0, 1)
    """,
    "a model's output is no module": """
        def predict(model, x):
            out = model(x)
            model.cpu()
            out.cpu()  # expect: TNS206
            out.detach()  # expect: TNS206
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_only_the_fault_is_reported(code):
    assert_expected(code)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_torch_promotes_neither_class_weights_nor_kernels(dtype):
    x, other = torch.ones(1, 1, 2, 2), torch.ones(1, 1, 2, 2, dtype=dtype)
    with pytest.raises(RuntimeError, match="type"):
        torch.nn.functional.cross_entropy(x[0, 0], torch.tensor([0, 1]), other[0, 0, 0])
    with pytest.raises(RuntimeError, match="type"):
        torch.nn.functional.conv2d(x, other)


def test_torch_changes_nothing_behind_an_out_of_place_step():
    x = torch.ones(2)
    x.mul(3).add_(1)
    x.mul_(2).addcmul(x, x)
    assert x.tolist() == [2, 2]


def test_torch_moves_only_a_scalar_seed():
    x = torch.ones(3, device="meta", requires_grad=True)
    assert torch.autograd.grad((x * 2).sum(), x, torch.tensor(1.0))[0].is_meta
    with pytest.raises(RuntimeError, match="device"):
        torch.autograd.grad(x * 2, x, torch.ones(3))
