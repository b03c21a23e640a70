"""Facts that real code leaves unsaid, each fault beside the correct code that most resembles it."""

import pytest

from tests.analysis.support import DEFAULT_CODES, assert_expected

CASES = {
    "unpacking `size()` gives the rank": """
        def tile(x, y, copies):
            rows, width = x.size()
            kept = y.unsqueeze(1).expand(rows, copies, width).reshape(rows * copies, width)
            return x[:, None].expand(rows, copies, width).view(-1, width)  # expect: TNS101
    """,
    "`expand` fills the axis that was made for it": """
        def tile(x, rows, copies, width):
            split = x.unsqueeze(1).expand(rows, copies, width).view(rows, copies, 2, -1)
            return x.unsqueeze(1).expand(rows, copies, width).view(-1, width)  # expect: TNS101
    """,
    "a view that ends in a number or in -1 still names the other axes": """
        def steps(x, grid, batch, length, side):
            _, _, _ = x.shape
            kept = x[:, 1:].view(batch, -1), grid.permute(0, 2, 3, 1).view(batch, side * side, 2)
            return x[:, 1:].view(batch * length, -1)  # expect: TNS101 warning
    """,
    "a view to as many axes as are known merges some that are not": """
        def heads(q, v, batch, count, width):
            mixed = (q @ v.transpose(-1, -2)) @ v
            split = mixed.transpose(1, 2).view(batch, -1, count, width)
            return mixed.transpose(1, 2).view(batch, -1, count * width)  # expect: TNS101 warning
    """,
    "indices of unknown rank need their table beside them": """
        def lookup(steps: torch.Tensor):
            table, steps = torch.linspace(0, 1, 100), steps.cuda()
            one, moved = table[steps[0]], table.cuda()[steps]
            return table[steps]  # expect: TNS205 warning
    """,
    "an unseen model runs on the GPU that its file uses": """
        class Trainer:
            def validate(self, batches):
                with torch.no_grad():
                    scores = torch.cat([self.model(self.prepare(b, self.device)) for b in batches])
                return np.argmax(scores.cpu()), np.argmin(scores)  # expect: TNS202 warning
    """,
    "an unseen loss function needs its target beside the prediction": """
        def train(model, loader, criterion, ctc_loss, device):
            for x, y, lengths in loader:
                scores = model(x.to(device))
                aligned = ctc_loss(scores, y.to(device), lengths)
            for x, y in loader:
                loss = criterion(model(x.to(device)), y)  # expect: TNS205 warning
    """,
    "what a loop makes and then changes stays changed": """
        from unseen import measure
        errors, numbers = [], []
        for step in range(100):
            error = torch.norm(measure(step))
            if step % 10 == 0:
                numbers.append(error.detach())
            errors.append(error)
        np.array(numbers)
        np.array(errors)  # expect: TNS201
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_exactly_the_faulty_lines_are_reported(code):
    assert_expected(code, DEFAULT_CODES - {"TNS203"})
