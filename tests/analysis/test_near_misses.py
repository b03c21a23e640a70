"""False alarms on real projects, reduced, each beside the fault that most resembles it."""

import pytest

from tests.analysis.support import DEFAULT_CODES, IMPORTS, assert_expected, findings_of

CASES = {
    "an `elif` with no `else` does not keep the previous loss": """
        class Trainer:
            def __init__(self, config):
                self.kind = config.kind
            def train(self, model, loader):
                model.train()
                for x, y in loader:
                    logits = model(x)
                    if self.kind == "all":
                        loss = F.cross_entropy(logits, y)
                    elif self.kind == "first":
                        loss = F.cross_entropy(logits[:, :3], y)
                    model.zero_grad()
                    loss.backward()
        def carry(kind):
            net, state = nn.Linear(4, 4), torch.zeros(2, 4)
            for x in torch.randn(30, 2, 4):
                state = net(x + state)
                if kind == "squared":
                    loss = state.square().sum()
                elif kind == "absolute":
                    loss = state.abs().sum()
                loss.backward()  # expect: TNS406
    """,
    "a key chooses the GPU as an attribute does": """
        class Shift(nn.Module):
            def forward(self, x):
                return x + torch.ones(3).cuda()
        class Scale(nn.Module):
            def forward(self, x):
                return x * torch.ones(3).cuda()  # expect: TNS205
        def main(config):
            shift, scale = Shift(), Scale()
            if config["use_cuda"]:
                shift, scale = nn.DataParallel(shift.cuda()), scale.cuda()
            shift(torch.zeros(2, 3))
            scale(torch.zeros(2, 3))
    """,
    "a helper asks for the type": """
        def is_tensor_like(x):
            return isinstance(x, torch.Tensor)
        def as_array(x):
            if is_tensor_like(x):
                return x.cpu().numpy()
            return np.array(x)
        def as_array_if_small(x):
            if is_small(x):
                return x.cpu().numpy()
            return np.array(x)  # expect: TNS202
    """,
    "`hasattr` asks for a tensor": """
        def as_array(x):
            return x.cpu().numpy() if hasattr(x, "cpu") else np.array(x)
        def as_array_or_table(x):
            return x.values if hasattr(x, "columns") else np.array(x)  # expect: TNS202
        scores = torch.ones(3, device="cuda")
        as_array(scores), as_array_or_table(scores)
    """,
    "a base that is out of sight may move the layers": """
        from elsewhere import BaseHead
        class Head(BaseHead):
            def __init__(self):
                self.classifier = nn.Linear(4, 2)
            def compute_loss(self, pred, target):
                return F.cross_entropy(self.classifier(pred), target)
        class Plain:
            def __init__(self):
                self.classifier = nn.Linear(4, 2)
            def run(self, x):
                return self.classifier(x.cuda())  # expect: TNS205
    """,
    "nor does it in a loop within a loop": """
        def train(model, loader, kind, tasks):
            model.train()
            for x, y in loader:
                if tasks > 0:
                    for _ in range(tasks):
                        if kind == "all":
                            loss = F.cross_entropy(model(x), y)
                        elif kind == "first":
                            loss = F.cross_entropy(model(x)[:, :3], y)
                        model.zero_grad()
                        loss.backward()
                else:
                    if kind == "all":
                        loss = F.cross_entropy(model(x), y)
                    elif kind == "first":
                        loss = F.cross_entropy(model(x)[:, :3], y)
                    loss.backward()
        def carry(tasks):
            net, state = nn.Linear(4, 4), torch.zeros(2, 4)
            for x in torch.randn(30, 2, 4):
                for _ in range(tasks):
                    state = net(x + state)
                    state.square().sum().backward()  # expect: TNS406
    """,
    "a factor of a tensor whose device is followed may be a number": """
        def angles(width, length):
            rates = torch.arange(0, width, 2) / width
            return torch.outer(torch.arange(length, device=rates.device), rates)
        def shifted(x):
            y = torch.arange(x.shape[-1]) + x  # expect: TNS205
            return y * torch.ones(3, device=y.device)
    """,
    "a format decides what the data is": """
        def frames(video, output_type):
            if output_type == "pil":
                return np.array(video)
            else:
                return video.cpu().numpy()
        def scores(logits, kind):
            if kind == "raw":
                return np.array(logits)  # expect: TNS202
            else:
                return logits.cpu().numpy()
    """,
    "an array comes back as it went in": """
        def shade(image, is_numpy):
            out = image * torch.ones(3, device=image.device)
            return out.numpy() if is_numpy else out
        def shade_for_plot(image, to_numpy):
            out = image * torch.ones(3, device=image.device)
            return out.numpy() if to_numpy else out  # expect: TNS202
    """,
    "fused attention is used only without dropout": """
        class Careful(nn.Module):
            def __init__(self, config):
                super().__init__()
                self.dropout = config.dropout
                self.fused = self.dropout == 0.0
            def forward(self, q):
                if self.fused:
                    return F.scaled_dot_product_attention(q, q, q, dropout_p=self.dropout)
        class Careless(nn.Module):
            def forward(self, q):
                if self.fused:
                    p = self.dropout
                    return F.scaled_dot_product_attention(q, q, q, dropout_p=p)  # expect: TNS709
    """,
    "a call that raises gives no result": """
        def build(channels, width):
            inputs, outputs = channels
            return nn.Linear(width, 2)
        build(3, 4)(torch.ones(2, 3))
        build((3, 2), 4)(torch.ones(2, 3))  # expect: TNS501
    """,
    "a transform that works in place is only made": """
        from torchvision.transforms import Normalize
        weight = torch.ones(3, 2, 2, requires_grad=True)
        normalize = Normalize([0.5], [0.5], inplace=True)
        scaled = weight.exp()
        scaled += 1  # expect: TNS405
        scaled.sum().backward()
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_only_the_fault_is_reported(code):
    assert_expected(code, DEFAULT_CODES)


def test_lengths_on_a_gpu_are_sent_back_to_the_cpu():
    code = "nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4).cuda(), torch.tensor([3, 2]){})"
    (finding,) = findings_of(IMPORTS + code.format(".cuda()"))
    assert "needs its lengths on cpu" in finding.message
    assert [edit.content for edit in finding.fix.edits] == [".cpu()"]
    assert not findings_of(IMPORTS + code.format(""))
