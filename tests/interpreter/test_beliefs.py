"""Facts that real code leaves unsaid, each fault beside the correct code that most resembles it."""

import pytest

from tests.analysis.support import DEFAULT_CODES, IMPORTS, assert_expected, findings_of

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
    "float64 with axes wins over a dtype that is not known": """
        def perturb(x, scale):
            layer = nn.Linear(4, 4)
            kept = layer(x * torch.tensor(np.float64(scale))), layer(x + torch.randn(x.shape))
            return layer(x + torch.from_numpy(np.random.randn(*x.shape)))  # expect: TNS302 warning
    """,
    "what is picked by indices on a GPU is there too": """
        def mixup(x: torch.Tensor):
            order, weights = torch.randperm(8), torch.rand(8, 1)
            anywhere = weights * x[order]
            return weights * x[order.cuda()]  # expect: TNS205
    """,
    "a tensor that is cast to match another needs its device too": """
        def noisy(x, y):
            moved = y + torch.randn(y.shape).to(y.device, y.dtype)
            return x + torch.randn(x.shape).to(x.dtype)  # expect: TNS205 warning
    """,
    "a comparison is where its operands are": """
        class Counter(nn.Module):
            def positives(self, x):
                counts = torch.ones(4, 1)
                return counts.type_as(x) * (x > 0), counts * (x > 0)  # expect: TNS205 warning
    """,
    "a loss of a thresholded prediction trains nothing": """
        class HardDiceLoss(nn.Module):
            def forward(self, scores, target):
                chosen = (scores.sigmoid() > 0.5).float()  # expect: TNS402 warning
                return 1 - 2 * (chosen * target).sum() / (chosen.sum() + target.sum())
        class MaskedLoss(nn.Module):
            def forward(self, scores, target):
                return ((scores > 0.5).float() * (scores - target).abs()).mean()
    """,
    "an annotation or a filter shows an image": """
        from PIL import Image
        def changes(a: Image.Image, b: Image.Image, c, d):
            first = np.array(a) - np.array(b)  # expect: TNS301 warning
            unknown = np.array(c.resize((8, 8))) - np.array(d.resize((8, 8)))
            c, d = c.resize((8, 8), Image.BICUBIC), d.resize((8, 8), Image.BICUBIC)
            return np.array(c) - np.array(d)  # expect: TNS301 warning
    """,
    "noise needs clipping before a cast to uint8": """
        import cv2
        def noisy(image):
            noise = np.random.normal(0, 10, image.shape)
            a = np.clip(image + noise, 0, 255).astype(np.uint8), (noise * 50).astype(np.uint8)
            b = (image + noise).astype(np.uint8)  # expect: TNS301 warning
            return cv2.add(image, noise.astype(np.uint8))  # expect: TNS301 warning
    """,
    "values that are assigned together are followed one by one": """
        def overlap(guess, truth):
            guess, truth = guess.float(), truth.float()
            return (guess * truth).sum().cpu()
        def shifted(x, y):
            x, y = x.float(), y.float()
            return (x + torch.ones(4)), x.device, y + torch.ones(4)  # expect: TNS205 warning
        def score(truth):
            return overlap(torch.ones(4), truth)
    """,
    "a module is exported where it is": """
        class Decoder(nn.Linear):
            def trace(self):
                return self(torch.rand(1, 4))
            def sample(self):
                return self(torch.rand(1, 4))  # expect: TNS205 warning
            def __init__(self):
                super().__init__(4, 4)
    """,
    "a hook on any layer gets a contiguous input": """
        def statistics(layer, inputs, output):
            rows = inputs[0].view(inputs[0].size(0), -1)
            x = inputs[0].permute(1, 0, 2, 3).view(inputs[0].size(1), -1)  # expect: TNS101 warning
        net = nn.Sequential(nn.Conv2d(3, 3, 1))
        for layer in net.modules():
            layer.register_forward_hook(statistics)
        net(torch.ones(2, 3, 4, 4))
    """,
    "a total is still on the CPU when it is first added to": """
        def totals(rows):
            total, moved = torch.tensor(0.0), torch.tensor(0.0)
            for row in rows:
                if row.is_first:
                    moved = moved.cuda()
                else:
                    moved += row.x.cuda().sum()
                    total += row.x.cuda().sum()  # expect: TNS205
    """,
    "a history that comes from a checkpoint keeps graphs too": """
        def train(model, batches, saved):
            losses, numbers = saved["losses"], saved["numbers"]
            for x in batches:
                loss = model(x).sum()
                loss.backward()
                numbers.append(loss.item())
                losses.append(loss)  # expect: TNS404 warning
    """,
    "what no library does in place is dropped, whatever it is given": """
        def step(gradient, hidden, images, nets, batch, seen, device):
            gradient.mul(0.5)  # expect: TNS206
            F.dropout(hidden, 0.5)  # expect: TNS206
            images.to(device)  # expect: TNS206 warning
            batch["tokens"].cuda()  # expect: TNS206 warning
            nets["generator"].cuda()
            batch.to(device)
            seen.add(1)
    """,
    "neighbours in a list have sizes of their own": """
        def pyramid(maps):
            levels = []
            for level in maps:
                _, _, _, _ = level.shape
                levels.append(level.relu())
            for i in range(len(levels) - 1, 0, -1):
                a = levels[i - 1] + F.interpolate(levels[i], scale_factor=2)
                b = levels[i] + F.interpolate(levels[i], scale_factor=2)  # expect: TNS501
    """,
    "a setting that picks a sample's dtype also picks its loss": """
        class Samples(torch.utils.data.Dataset):
            soft = False
            def __getitem__(self, index):
                return torch.rand(4) if self.soft else torch.zeros(4).long()
        def train(options):
            for labels in torch.utils.data.DataLoader(Samples(), 8):
                if options.soft_labels:
                    a = F.binary_cross_entropy(torch.rand(8, 4), labels)
                if options.verbose:
                    b = F.binary_cross_entropy(torch.rand(8, 4), labels)  # expect: TNS303
    """,
    "a CPU tensor is written, but not read, through indices on a GPU": """
        def one_hot(table):
            labels = torch.randint(4, (8,)).cuda()
            hot, seen, counts = torch.zeros(8, 4), torch.zeros(4), torch.zeros(4)
            hot[range(8), labels] = 1
            seen[labels] = torch.ones(8).cuda()  # expect: TNS205
            counts[labels] += 1  # expect: TNS205
    """,
    "an empty tensor in a class's body is a placeholder": """
        class Head(nn.Module):
            strides = torch.empty(0)
            scales = torch.ones(4)
            def decode(self, boxes: torch.Tensor):
                return boxes * self.strides
            def scale(self, boxes: torch.Tensor):
                return boxes * self.scales  # expect: TNS205
    """,
    "an inference engine's model is reshaped in place": """
        def prepare(core, path, image):
            engine_model = core.read_model(path)
            engine_model.reshape([1, 3, 64, 64])
            image.reshape([1, 3, 64, 64])  # expect: TNS206
    """,
    "a model that is left where it was built is not contradicted by a cautious `cpu()`": """
        class Gain(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(4))
            def forward(self, x):
                return F.layer_norm(x, (4,), self.weight)
        def extend(tokens, prompt):
            joined = torch.cat([tokens, Gain()(prompt)])
            return joined, tokens.cpu()
        def pad(tokens):
            joined = torch.cat([tokens, torch.ones(4)])  # expect: TNS205
            return joined, tokens.cpu()
    """,
    "an in-place layer among an unknown number of others need not come first": """
        class Levels(nn.Module):
            def __init__(self, depth):
                super().__init__()
                layers = []
                for _ in range(depth):
                    layers.extend([nn.Linear(4, 4), nn.ReLU(inplace=True)])
                self.stem, self.level = nn.Linear(4, 4), nn.Sequential(*layers)
                self.head = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4))
            def forward(self, x):
                kept = self.level(self.stem(x).sigmoid())
                return kept, self.head(self.stem(x).sigmoid())  # expect: TNS405
    """,
    "a column of a tensor of unknown rank may have one axis": """
        def widths(sizes: torch.Tensor, labels: torch.Tensor, grid: torch.Tensor):
            kept = sizes[:, 1].view(-1), sizes[:, 0].view(-1, 1)
            shifted = labels[..., 1:].view(-1)  # expect: TNS101
            _, _, _ = grid.shape
            return grid[:, 1].view(-1)  # expect: TNS101
    """,
    "a batch axis that a view leaves out is 1": """
        def gram(features):
            n, c, h, w = features.size()
            return features.view(c, h * w), features.view(n, h, w, c)  # expect: TNS105
        def single(features):
            _, c, h, w = features.size()
            return features.view(c, h * w)
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_exactly_the_faulty_lines_are_reported(code):
    assert_expected(code, DEFAULT_CODES - {"TNS203"})


HELPERS = """
def pad(x, count):
    return torch.cat([torch.zeros(count, x.size(1)), x])
def pad_beside(x, count):
    return torch.cat([x.new_zeros(count, x.size(1)), x])
def ramp(count, slope):
    return torch.arange(count) * slope
def to_picture(x):
    return (x + torch.ones(x.shape)).numpy()
"""


@pytest.mark.parametrize(
    ("name", "is_package", "lines"),
    [("ops.py", True, [4]), ("ops.py", False, []), ("transforms.py", True, [])],
)
def test_a_packages_helper_is_given_tensors_from_any_device(tmp_path, name, is_package, lines):
    folder = tmp_path / "library"
    folder.mkdir()
    if is_package:
        (folder / "__init__.py").touch()
    found = findings_of(IMPORTS + HELPERS, folder / name, frozenset({"TNS205"}))
    assert [finding.span.line for finding in found] == lines


COMPARISON = """
def compare(load):
    mel = load()
    return (mel - torch.zeros(80)).abs().max(), mel.cpu()
"""


@pytest.mark.parametrize(("name", "lines"), [("test_loader.py", []), ("loader.py", [5])])
def test_a_copy_to_the_cpu_shows_no_gpu_in_a_test(tmp_path, name, lines):
    found = findings_of(IMPORTS + COMPARISON, tmp_path / name, frozenset({"TNS205"}))
    assert [finding.span.line for finding in found] == lines
