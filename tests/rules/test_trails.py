"""A trail reaches the line to change, where that lies far from the failure."""

from tests.analysis.support import DEFAULT_CODES, IMPORTS, findings_of


def trails(tmp_path, text):
    path = tmp_path / "train.py"
    path.write_text(IMPORTS + text)
    lines = path.read_text().splitlines()
    found = findings_of(path.read_text(), path, DEFAULT_CODES)
    return [[lines[step.line - 1] for step in finding.trail] for finding in found]


def test_a_model_that_was_never_moved(tmp_path):
    text = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)
    def forward(self, x):
        return self.head(x)
net = Net()
net(torch.ones(3, 4).cuda())
"""
    assert trails(tmp_path, text.replace("Net()", "Net().cuda()")) == []
    (trail,) = trails(tmp_path, text)
    assert "net = Net()" in trail


def test_the_view_that_gave_a_size(tmp_path):
    text = """
rows = torch.ones(6, 4).view(-1, 8)
scores = rows.sum(1)
scores + torch.ones(6)
"""
    assert trails(tmp_path, text.replace("-1, 8", "-1, 4")) == []
    (trail,) = trails(tmp_path, text)
    assert "rows = torch.ones(6, 4).view(-1, 8)" in trail
