"""Faults that real projects made, each beside the correct code that most resembles it."""

import pytest

from tests.analysis.support import DEFAULT_CODES, assert_expected

CASES = {
    "a CPU operand of unknown rank has axes, unless it is made from a number": """
        def jitter(size, rate, data):
            x = torch.zeros(8, 2, device="cuda")
            x * torch.tensor(rate), x * torch.from_numpy(np.array(rate))
            x * data.cpu(), x * torch.ones(size).sum()
            a = x * (2 * torch.ones(size))  # expect: TNS205 warning
            b = x + torch.from_numpy(data).float()  # expect: TNS205 warning
    """,
    "CUDA refuses what the CPU allows": """
        x, counts = torch.ones(4, 4), torch.ones(4, 4).long()
        a = torch.cat([torch.empty(0), x]), counts @ counts, nn.LayerNorm(4)(x.half())
        b = torch.cat([torch.empty(0), x.cuda()])  # expect: TNS205 error
        c = counts.cuda() @ counts.cuda()  # expect: TNS303 error
        d = nn.LayerNorm(4).cuda()(x.half().cuda())  # expect: TNS303 error
        e = torch.equal(x.cuda(), torch.ones(4, 4))  # expect: TNS205 error
        f = x.cuda().masked_select(torch.ones(4, 4) > 0)  # expect: TNS205 error
    """,
    "pooling takes no mask": """
        mask = torch.rand(2, 9) > 0.5
        F.max_pool1d(mask.float(), 3)
        a = F.max_pool1d(mask, 3)  # expect: TNS303 error
    """,
    "batch norm tells the number of channels": """
        def run():
            x = nn.BatchNorm1d(8)(torch.ones(2, 9, 5)[:, torch.rand(9) > 0.5]).flatten(1)
            a = nn.Linear(40, 1)(x)
            b = nn.Linear(80, 1)(x)  # expect: TNS501
    """,
    "a loader asks a data set for an int": """
        class Rows(torch.utils.data.Dataset):
            def __getitem__(self, index):
                if isinstance(index, (int, np.int64)):
                    return np.ones(4)
                return [self[each] for each in index]
        for rows in torch.utils.data.DataLoader(Rows(), 2):
            a = nn.Linear(4, 1)(rows.float())
            b = nn.Linear(4, 1)(rows)  # expect: TNS302
    """,
    "einops stacks a list": """
        from einops import rearrange
        x, y = torch.ones(2, 3).cuda(), torch.ones(2, 3)
        a = rearrange([x, y.cuda()], "c b t -> b t c")
        b = rearrange([x, y], "c b t -> b t c")  # expect: TNS205
    """,
    "a default device does not reach the legacy constructor": """
        torch.set_default_device("cuda")
        a = torch.Tensor([1.0]).numpy(), torch.normal(0.0, 1.0, (3,)).numpy()
        b = torch.tensor([1.0]).numpy()  # expect: TNS202
    """,
    "autocast runs a reciprocal in float32": """
        half, single = torch.rand(4, 4).half().cuda(), torch.rand(4, 4).cuda()
        with torch.autocast("cuda"):
            inverse, halved = 1 / half, half / 2
        a = inverse @ single
        b = halved @ single  # expect: TNS303
    """,
    "video readers give uint8": """
        import decord, imageio, mediapy
        def changes(path):
            video, reel = mediapy.read_video(path), decord.VideoReader(path)
            a = video[1:] - video[:-1]  # expect: TNS301 warning
            b = reel[1].asnumpy() - reel[0].asnumpy()  # expect: TNS301 warning
            c = [frame * 2 for frame in imageio.get_reader(path)]  # expect: TNS301 warning
            deep = mediapy.read_video(path, output_format="yuv")
            return deep[1:] - deep[:-1]
    """,
    "regions fill a zeroed map, and few labels are scaled for display": """
        def maps(regions, labels, image):
            summed, stacked = np.zeros((4, 4), np.uint8), np.zeros((4, 4), np.uint8)
            for number, region in enumerate(regions):
                summed += (np.asarray(region) * number).astype(np.uint8)
            for region in regions:
                stacked += region.astype(np.uint8)  # expect: TNS301
            labels, image = labels.astype(np.uint8), image.astype(np.uint8)
            shown = labels * 80
            return image * 80  # expect: TNS301
    """,
    "packing makes a tensor of the lengths": """
        def pack(x, lengths):
            longest_first = np.sort(lengths)[::-1]
            nn.utils.rnn.pack_padded_sequence(x, longest_first.copy())
            nn.utils.rnn.pack_padded_sequence(x, longest_first)  # expect: TNS102
    """,
    "sizes that a view names anew are still the axes": """
        def sheets(sales: torch.Tensor, maps: torch.Tensor, years: int, shops: int, a: int, b: int):
            _, _, _, _ = sales.shape
            by_shop = sales.permute(0, 3, 1, 2)
            kept = by_shop.view(years, shops, a * b), maps.moveaxis(1, -1).reshape(-1)
            merged = by_shop.view(years * shops, a, b)  # expect: TNS101 warning
            flat = maps.moveaxis(1, -1).view(-1)  # expect: TNS101 warning
    """,
    "sizes that a reshape names anew are still the axes": """
        from PIL import Image
        def attend(y, c: int):
            b, _, t, _ = y.shape
            right = y.transpose(1, 2).reshape(b, t, c)
            return y.reshape(b, t, c)  # expect: TNS105
        def load(path):
            picture = torch.from_numpy(np.array(Image.open(path).convert("RGB")))
            right = picture.reshape(224, 224, 3)
            return picture.reshape(3, 224, 224)  # expect: TNS105
    """,
    "half of a size is not that size": """
        def gated(x, width: int):
            gate, value = nn.Linear(4, 2 * width)(x).chunk(2, -1)
            right = nn.Linear(width, 4)(gate * value)
            gate, value = nn.Linear(4, width)(x).chunk(2, -1)
            return nn.Linear(width, 4)(gate * value)  # expect: TNS501
    """,
    "one output for each sample meets several targets": """
        def compare(x, y, actions: int, outputs: int):
            value, scores = nn.Linear(4, 1)(x), nn.Linear(4, actions)(x)
            a = F.mse_loss(value, scores.sum(-1, keepdim=True))
            b = F.mse_loss(nn.Linear(4, outputs)(x), y.view(-1, 1))
            c = F.mse_loss(value, value + scores)  # expect: TNS502 warning
            d = F.l1_loss(value, torch.rand(8, 24))  # expect: TNS502 warning
    """,
    "a bare squeeze of one score for each sample": """
        def decode(steps, head):
            scores = [nn.Linear(4, 1)(x).squeeze() for x in steps]  # expect: TNS503
            named = [nn.Linear(4, 1)(x).squeeze(1) for x in steps]
            return torch.stack(scores).transpose(0, 1), torch.stack(named).transpose(0, 1)
        def pooled(x: torch.Tensor):
            batch, channels, _ = x.shape
            kept = x.mean(2, keepdim=True).squeeze()
            if kept.dim() == 1:
                kept = kept.unsqueeze(0)
            lost = x.mean(2, keepdim=True).squeeze()  # expect: TNS503
            return torch.cat([kept, lost], 1)
    """,
    "probabilities by another road": """
        def losses(x, y):
            a = F.cross_entropy(F.log_softmax(x, -1), y), F.cross_entropy(x.exp(), y)
            b = F.cross_entropy(F.log_softmax(x, -1).exp(), y)  # expect: TNS702 error
            c = F.cross_entropy(torch.sigmoid(x), y)  # expect: TNS702 warning
    """,
    "a method that returns a loss is one step of many": """
        class Ranker(nn.Module):
            def __init__(self):
                super().__init__()
                self.score, self.margins, self.numbers = nn.Linear(4, 1), [], []
                self.total = self.penalty = 0
            def forward(self, x):
                margin = self.score(x).mean()
                loss = F.softplus(margin)
                self.numbers.append(margin.item())
                self.margins.append(margin)  # expect: TNS404
                self.total += loss  # expect: TNS404
                self.penalty += self.score.weight.abs().sum()
                return loss
        class Expert(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate, self.penalties = nn.Linear(4, 1), []
            def forward(self, x):
                self.penalties.append(self.gate(x).mean())
                return x * self.gate(x)
    """,
    "dropped results in a conditional, in arithmetic and outside torch": """
        from PIL import Image
        def prepare(x: torch.Tensor, stereo, path):
            x = x.mean(0) if stereo else x
            x.mean(0) if stereo else x  # expect: TNS206
            x.mul_(2) if stereo else x
            x * 2  # expect: TNS206
            picture = Image.open(path)
            picture.thumbnail((8, 8))
            picture.resize((8, 8))  # expect: TNS206
            np.asarray(picture).sort()
            pixels = np.asarray(picture)
            pixels.astype(np.float32)  # expect: TNS206
    """,
    "what is computed with is a tensor, so moving it does not change it": """
        def shares(ledger, encoder, tokens, model):
            amounts = ledger["amounts"]
            amounts.double()  # expect: TNS206 warning
            encoder.double()
            tokens.cuda()
            return amounts.cumsum(0), encoder(tokens["ids"]), model(tokens)
    """,
    "the terms of a backpropagated loss have graphs, whatever made them": """
        def fit(objective, batches, weight):
            fits, total, steps = [], 0, 0
            for batch in batches:
                fit, size = objective(batch), objective.size(batch)
                loss = fit + weight * objective.penalty(batch)
                loss.backward()
                steps += size
                total += loss  # expect: TNS404
                fits.append(fit)  # expect: TNS404
                shown = []
                shown.append(loss)
    """,
    "einsum lays its result out as a batched product": """
        def attend(scores: torch.Tensor, values: torch.Tensor):
            b, h, l, _ = scores.shape
            kept = torch.einsum("bhls,bshd->bhld", scores, values).view(b, h, -1)
            return torch.einsum("bhls,bshd->blhd", scores, values).view(b, l, -1)  # expect: TNS101
    """,
    "scores shifted by one step cannot be flattened by a view": """
        def shifted(scores: torch.Tensor):
            whole = scores[1:].view(-1, scores.size(-1))
            return scores[:, :-1].view(-1, scores.size(-1))  # expect: TNS101
    """,
    "heads are split off by a reshape alone": """
        def split(x: torch.Tensor, heads: int, width: int):
            b, t, _ = x.shape
            right = x.view(b, t, heads, width).transpose(1, 2)
            return x.view(b, heads, t, width)  # expect: TNS105
    """,
    "a greatest value for each sample against a gathered column": """
        class Values(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(4, 3)
            def forward(self, x, actions):
                q = self.head(x).gather(1, actions.long().unsqueeze(1))
                right = F.mse_loss(q, self.head(x).max(1, keepdim=True)[0])
                return F.mse_loss(q, self.head(x).max(1)[0])  # expect: TNS502
    """,
    "sound, scans and added noise are float64": """
        import nibabel, soundfile
        def load(path, x):
            net = nn.Linear(4, 2)
            a = net(torch.from_numpy(soundfile.read(path, dtype="float32")[0]))
            b = net(torch.from_numpy(soundfile.read(path)[0]))  # expect: TNS302
            c = net(torch.from_numpy(nibabel.load(path).get_fdata()))  # expect: TNS302
            d = net(torch.from_numpy(x + np.random.normal(0, 1, x.shape)))  # expect: TNS302
    """,
    "gradients that one arm scales are clipped": """
        def step(loss, weights, scaler, optimizer, amp):
            scaler.scale(loss).backward() if amp else loss.backward()
            nn.utils.clip_grad_norm_(weights, 1)  # expect: TNS602
            if amp:
                scaler.unscale_(optimizer)
            else:
                nn.utils.clip_grad_norm_(weights, 1)
            nn.utils.clip_grad_norm_(weights, 1)
    """,
    "a flipped order indexes a tensor": """
        def best_first(x: torch.Tensor, scores, picture, names):
            a = torch.tensor(names[::-1]), torch.from_numpy(picture[:, ::-1].copy())
            b = torch.from_numpy(picture[:, ::-1])  # expect: TNS102
            order = scores.argsort()[::-1]
            return x[order.copy()], x[order]  # expect: TNS102
    """,
    "a running average keeps its graph, unless it is a state that is reset": """
        class Average:
            def __init__(self, model: nn.Module):
                self.kept, self.cut = {}, {}
            def update(self, model: nn.Module):
                for name, p in model.named_parameters():
                    self.cut[name] = 0.9 * self.cut[name] + 0.1 * p.data
                    self.kept[name] = 0.9 * self.kept[name] + 0.1 * p  # expect: TNS404
        class Neuron(nn.Module):
            def __init__(self):
                super().__init__()
                self.synapses, self.potential = nn.Linear(4, 4), 0
            def reset(self):
                self.potential = 0
            def forward(self, x):
                self.potential = 0.9 * self.potential + self.synapses(x)
                return self.potential
    """,
    "a tuple of one size has one axis, and a factor moves nothing": """
        class Noise(nn.Module):
            def __init__(self, std, count, shape):
                super().__init__()
                self.std, self.count, self.shape = std, count, shape
            def forward(self, x):
                z = x * (torch.tensor(self.count) * self.std)
                a = x + torch.randn(self.shape) * self.std  # expect: TNS205
                b = x * torch.full((self.count,), 2.0).cumsum(0)  # expect: TNS205
                c = x * torch.zeros((self.count,)).cumsum(0)  # expect: TNS205
    """,
    "some operands are never a single number": """
        class Weighted(nn.Module):
            def __init__(self, balance, classes, num_classes):
                super().__init__()
                self.balance, self.kept = torch.tensor(balance), torch.tensor(classes)
                self.count = torch.tensor(num_classes)
            def forward(self, x, mask, rate):
                x * self.count, x * rate.cpu(), x * mask.float()
                a = F.cross_entropy(x, mask, weight=self.balance)  # expect: TNS205
                b = x == self.kept  # expect: TNS205
                c = x * mask.type(torch.FloatTensor)  # expect: TNS205
                prior = torch.distributions.Normal(torch.zeros(x.shape), 1)
                d = prior.log_prob(x)  # expect: TNS205
    """,
    "a write through a mask or indices converts only a single value": """
        class Marks(nn.Module):
            def forward(self, x, columns):
                rows, counts = x.size(0), torch.zeros_like(x, dtype=torch.long)
                x[:, 0] = torch.ones(rows)
                x[x > 0] = torch.tensor(1.0)
                counts[x > 0] = x[x > 0].long()
                counts[x > 0] = x[x > 0].float()  # expect: TNS303 warning
                x[torch.arange(rows), columns] = torch.ones(rows)  # expect: TNS205
                x.index_put_((columns,), torch.ones(rows))  # expect: TNS205
    """,
    "second operands share the device": """
        x, eye = torch.ones(3, 3, device="cuda"), torch.eye(3)
        torch.linalg.solve_triangular(x, eye.cuda(), upper=True), x.quantile(torch.tensor(0.5))
        a = torch.linalg.solve_triangular(x, eye, upper=True)  # expect: TNS205
        b = x.quantile(torch.linspace(0, 1, 5))  # expect: TNS205
        c = x.take_along_dim(torch.eye(3).long(), 1)  # expect: TNS205
        d = x.repeat_interleave(torch.tensor([1, 2, 3]), 0)  # expect: TNS205
        e = torch.istft(x.cfloat(), 4, window=torch.hann_window(4))  # expect: TNS205
        import soundfile
        soundfile.write("a.wav", x.cpu(), 8000)
        soundfile.write("a.wav", x, 8000)  # expect: TNS202
    """,
    "NumPy's constants are no sign of host data": """
        class Gaussian(nn.Module):
            def density(self, mean):
                return mean + torch.ones(3) * np.log(2 * np.pi)  # expect: TNS205
            def sample(self, mean):
                return mean + torch.ones(3) * np.random.rand()
    """,
    "a quarter turn transposes": """
        x = torch.ones(2, 3, 4, 4)
        a = torch.rot90(x, 2, (2, 3)).view(2, -1)
        b = torch.rot90(x, 1, (2, 3)).view(2, -1)  # expect: TNS101
    """,
    "a helper's view may merge nothing": """
        def flat(x):
            return x.view(x.size(0), x.size(1), -1)
        def merged(x):
            return x.view(x.size(0), -1)  # expect: TNS101
        def compare(tokens):
            return flat(tokens.transpose(1, 2)), merged(tokens.transpose(1, 2))
    """,
    "a gradient trains only with `create_graph`": """
        def step(critic, x):
            x.requires_grad_()
            score = critic(x).sum()
            (kept,) = torch.autograd.grad(score, x, create_graph=True)
            (lost,) = torch.autograd.grad(score, x, retain_graph=True)  # expect: TNS402
            (score + kept.norm() + 10 * lost.norm()).backward()
        def attack(x, y):
            net = nn.Linear(4, 2)
            x.requires_grad_()
            (slope,) = torch.autograd.grad(F.cross_entropy(net(x), y), x)
            F.cross_entropy(net(x.detach() + 0.1 * slope.sign()), y).backward()
    """,
    "indices may be a loss's target, and not its input": """
        def distil_loss(pred, teacher):
            return F.cross_entropy(pred, teacher.argmax(1))
        def ordinal_loss(pred, target):
            return F.mse_loss(pred.argmax(1).float(), target)  # expect: TNS402
    """,
    "a running statistic is updated without its graph": """
        class Norm(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(4))
                self.register_buffer("mean", torch.zeros(4))
                self.register_buffer("var", torch.zeros(4))
                self.register_buffer("size", torch.zeros(4))
                self.register_buffer("peak", torch.zeros(4))
            def forward(self, x):
                self.peak.mul_(0.9).add_(x.detach().amax(0))
                self.mean.mul_(0.9).add_(0.1 * x.mean(0))  # expect: TNS404
                self.var = 0.9 * self.var + 0.1 * x.var(0)  # expect: TNS404
                self.size.lerp_(self.weight.abs(), 0.1)  # expect: TNS404
                return x * self.weight
        class Observations(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("centre", torch.zeros(4))
            def forward(self, x):
                self.centre.mul_(0.9).add_(0.1 * x.mean(0))
                return x - self.centre
    """,
    "clipping comes too late for uint8": """
        def brighten(picture, amount=40, gain=0.5):
            pixels = np.array(picture.convert("RGB"))
            a = np.clip(pixels.astype(np.int32) + amount, 0, 255), np.clip(pixels + gain, 0, 255)
            b = np.clip(pixels + amount, 0, 255)  # expect: TNS301
    """,
    "the items of a batch are tensors": """
        def move(batch, parts, device):
            for name, part in parts.items():
                part.to(device)
            for name, value in batch.items():
                value.to(device)  # expect: TNS206
        def truncate(state, hook):
            hook.detach()
            state.detach()  # expect: TNS206
            return torch.tanh(state)
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_exactly_the_faulty_lines_are_reported(code):
    assert_expected(code, DEFAULT_CODES - {"TNS203"})
