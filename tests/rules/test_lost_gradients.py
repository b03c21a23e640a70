"""Gradients that are lost where part of a step is out of sight, beside the correct code like it."""

import pytest
import torch
from torch import nn

from tests.analysis.support import TENSOR_CODES, assert_expected

CASES = {
    "a loader's batch needs no grad": """
        def train(model, train_loader, criterion, weight):
            for step, (inputs, wanted) in enumerate(train_loader):
                out = model(inputs)
                error = ((out > 0.5).float() - wanted).abs().mean()  # expect: TNS402 warning
                (criterion(out, wanted) + weight * error).backward()
        def distil(teacher, students_output, inputs):
            with torch.no_grad():
                wanted = teacher.model(inputs)
            F.mse_loss(wanted, students_output).backward()
    """,
    "a criterion out of sight": """
        def on_classes(model, loader, criterion):
            for x, y in loader:
                classes = model(x).argmax(1)  # expect: TNS402 warning
                criterion(classes.float(), y).backward()
        def on_logits(model, loader, criterion, scaler):
            for x, y in loader:
                logits = model(x)
                scaler.scale(criterion(logits.detach(), y)).backward()  # expect: TNS402 warning
        def on_features(model, loader, center_criterion):
            for x, y in loader:
                features = model(x)
                center_criterion(features.detach(), y).backward()
        def on_pseudo_labels(model, loader, criterion):
            for x, _ in loader:
                logits = model(x)
                criterion(logits, logits.argmax(1)).backward()
    """,
    "rounding passes on a gradient of zero": """
        def rounded(model, x, y):
            F.mse_loss(model(x).round(), y).backward()  # expect: TNS402 warning
        def straight_through(model, x, y):
            out = model(x)
            F.mse_loss(out + (out.round() - out).detach(), y).backward()
    """,
    "a loss is made a leaf again": """
        from torch.autograd import Variable
        def wrapped(model, x, y, criterion):
            loss = Variable(criterion(model(x), y), requires_grad=True)  # expect: TNS402 warning
            loss.backward()
        def rebuilt(head, x, y):
            loss = F.l1_loss(head(x), y)
            torch.tensor(loss.item(), requires_grad=True).backward()  # expect: TNS402 warning
    """,
    "the optimizer that steps gets no gradient": """
        def adversarial():
            maker, critic = nn.Linear(4, 4), nn.Linear(4, 1)
            for_maker = torch.optim.Adam(maker.parameters())
            for_critic = torch.optim.Adam(critic.parameters())
            for real in torch.randn(30, 8, 4):
                fake = maker(torch.randn(8, 4))
                for_critic.zero_grad()
                (critic(fake.detach()).mean() - critic(real).mean()).backward()
                for_critic.step()
                for_maker.zero_grad()
                (-critic(fake.detach()).mean()).backward()  # expect: TNS402 warning
                for_maker.step()
        def mended():
            maker, critic = nn.Linear(4, 4), nn.Linear(4, 1)
            for_maker = torch.optim.Adam(maker.parameters())
            for_critic = torch.optim.Adam(critic.parameters())
            for real in torch.randn(30, 8, 4):
                fake = maker(torch.randn(8, 4))
                for_maker.zero_grad()
                for_critic.zero_grad()
                (-critic(fake).mean()).backward()
                (critic(fake.detach()).mean() - critic(real).mean()).backward()
                for_maker.step()
                for_critic.step()
    """,
    "weights reach a module's output only outside the graph": """
        class Gated(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate, self.head = nn.Parameter(torch.ones(1)), nn.Linear(3, 3)
            def forward(self, x):
                return self.head(x) * self.gate.item()  # expect: TNS402 warning
        class Filtered(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, x):
                hidden = np.tanh(self.body(x).detach().cpu().numpy())  # expect: TNS402 warning
                return self.head(torch.from_numpy(hidden).to(x.device))
        class Probe(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, x):
                return self.head(self.body(x).detach())
        class Proposals(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, x):
                self.scores = self.body(x)
                boxes = np.sort(self.scores.detach().cpu().numpy())
                return self.head(torch.from_numpy(boxes).to(x.device))
        class Scaled(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Linear(3, 3)
            def forward(self, x):
                hidden = self.body(x)
                return hidden / hidden.max().item()
    """,
    "what a part out of sight gives is normalised in place": """
        class Tower(nn.Module):
            def forward(self, x):
                x = self.projection(x)
                x /= x.norm(dim=-1, keepdim=True)  # expect: TNS405 warning
                return x
    """,
    "a copy of a leaf is no leaf": """
        def moved(size):
            code = torch.randn(size, requires_grad=True).cuda()  # expect: TNS708
            return torch.optim.Adam([code])
        def scaled(size):
            code = 0.01 * torch.randn(size, requires_grad=True)  # expect: TNS708
            return torch.optim.Adam([{"params": [code]}])
        def saliency(model):
            image = torch.rand(3, 8, 8).requires_grad_().unsqueeze(0)  # expect: TNS708
            model(image).sum().backward()
            return image.grad.abs()
        def unchanged(model, x):
            x = x.requires_grad_().to(x.device).contiguous()
            model(x).sum().backward()
            return x.grad
        def by_hand():
            weight = torch.randn(3, requires_grad=True)
            doubled = weight * 2
            doubled.sum().backward()
            assert doubled.grad is None
            with torch.no_grad():
                weight -= weight.grad
            weight.grad.zero_()
    """,
    "a retained gradient is there": """
        hidden = torch.randn(3, requires_grad=True) * 2
        hidden.retain_grad()
        hidden.sum().backward()
        print(hidden.grad.sum())
    """,
    "each of two optimizers clears its own gradients": """
        def train(loader, step_losses, optimizer_g, optimizer_d):
            for batch in loader:
                loss_g, loss_d = step_losses(batch)
                optimizer_d.zero_grad()
                loss_d.backward()
                optimizer_d.step()
                loss_g.backward()  # expect: TNS701
                optimizer_g.step()
        def wrapped(loader, model, optimizer, base_optimizer):
            for x in loader:
                optimizer.zero_grad()
                model(x).sum().backward()
                base_optimizer.step()
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_only_the_fault_is_reported(code):
    assert_expected(code, TENSOR_CODES | {"TNS701"})


@pytest.mark.parametrize("flat", [torch.round, torch.floor, torch.ceil, torch.trunc, torch.sign])
def test_torch_gives_these_a_gradient_of_zero(flat):
    x = nn.Parameter(torch.tensor([-1.3, 0.2, 2.7]))
    flat(x).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_torch_refuses_to_optimize_a_copy_and_gives_it_no_grad():
    copy = torch.randn(3, requires_grad=True).unsqueeze(0)
    with pytest.raises(ValueError, match="non-leaf"):
        torch.optim.Adam([copy])
    copy.sum().backward()
    with pytest.warns(UserWarning, match="not a leaf"):
        assert copy.grad is None
