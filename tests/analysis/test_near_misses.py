"""False alarms on real projects, reduced, each beside the fault that most resembles it."""

import itertools
import pydoc

import pytest

from tensorlint.facts.join import join
from tensorlint.facts.tensor import Kind, Tensor
from tensorlint.facts.values import NONE, Cell, OneOf, Unknown
from tensorlint.library.type_tests import are_apart
from tensorlint.ops import tables
from tensorlint.ops.model import Layer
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
    "one result of a call is the loss, and another a number": """
        def train(step, loader):
            errors = losses = 0
            for batch in loader:
                loss, error = step(batch)
                loss.backward()
                errors += error
                losses += loss  # expect: TNS404
    """,
    "one result of a model is discrete": """
        def act(model, state):
            value, features, actions = model(state)
            taken = actions.cpu().numpy()
            return features.cpu().numpy()  # expect: TNS201
    """,
    "a tensor that is sent to a GPU was not on one": """
        def advantage(reward_of, batch):
            rewards = reward_of(batch)
            gain = rewards - torch.zeros(8)
            return gain.cuda(), rewards.cpu()
        def unmoved(reward_of, batch):
            rewards = reward_of(batch)
            gain = rewards - torch.zeros(8)  # expect: TNS205
            return gain, rewards.cpu()
    """,
    "a constant turns off the arm for the CPU": """
        use_cuda = verbose = True
        def report(scores, errors):
            if use_cuda:
                print(scores.detach().cpu().numpy())
            else:
                print(scores.sum().detach().numpy())
            if not verbose:
                print(errors.sum().detach().numpy())  # expect: TNS202
            return scores.cpu(), errors.cpu()
    """,
    "layers in a module on one path move with it": """
        class Fusion(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.kind = kind
                if kind == "joint":
                    self.blocks = nn.Sequential(nn.Linear(4, 4))
                else:
                    self.blocks = []
                self.shift = torch.ones(4)
            def forward(self, x):
                if self.kind == "joint":
                    x = self.blocks(x)
                return x + self.shift  # expect: TNS205
    """,
    "a module's class is known to be one": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
            def forward(self, x):
                return self.layer(x)
        net = Net().cuda() if issubclass(Net, nn.Module) else Net()
        out = net(torch.ones(2, 4).cuda())
        np.asarray(out.detach())  # expect: TNS202 error
    """,
    "what was pooled has one pixel left": """
        def pooled(x, points):
            batch, channels, length, width = x.shape
            return F.max_pool2d(x, (points, 1)).view(-1, channels)
        def pixels(x):
            batch, channels, height, width = x.shape
            return x.view(-1, channels)  # expect: TNS105
    """,
    "a wrapper keeps the weights that the optimizer has": """
        import state
        def train(loader):
            optimizer = torch.optim.SGD(state.model.parameters(), 0.1)
            state.model = nn.DataParallel(state.model)
            for x in loader:
                optimizer.zero_grad()
                state.model(x).sum().backward()
                optimizer.step()
        def train_head(model, loader):
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            model.head = nn.Sequential(model.head, nn.Linear(4, 2))  # expect: TNS708
            for x in loader:
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
    """,
    "nothing runs after an assertion that cannot hold": """
        def unfinished():
            assert 1 == 2
            return torch.ones(2, 3)
        def checked():
            assert 1 == 1
            return torch.ones(2, 3)
        unfinished().item()
        checked().item()  # expect: TNS501
    """,
    "a model that places its own input may bring its records back": """
        @torch.no_grad()
        def own_placement(model, videos):
            return model(videos)[0]["scores"].numpy()
        @torch.no_grad()
        def placed(model, images):
            return model(images.cuda())[0]["scores"].numpy()  # expect: TNS202
    """,
    "only a new tensor that is cast to match shows a GPU": """
        def encoded(labels, x):
            return F.one_hot(labels).to(x.dtype), x + torch.ones(3)
        def blank(n, x):
            return torch.zeros(n).to(x.dtype), x + torch.ones(3)  # expect: TNS205
    """,
    "a dataset's samples are on the CPU": """
        class Clips(torch.utils.data.Dataset):
            def __getitem__(self, index):
                x = self.read(index)
                return x * torch.ones(3) + torch.zeros(3, device=x.device)
        class Steps:
            def run(self, index):
                x = self.read(index)
                return x * torch.ones(3) + torch.zeros(3, device=x.device)  # expect: TNS205
    """,
    "a head that is given no targets only predicts": """
        def head(scores, targets):
            if targets is not None:
                return [scores.mean()]
            else:
                return [scores.sum().detach()]
        def broken_head(scores, targets):
            if targets is not None:
                return [scores.mean().detach()]  # expect: TNS402
            return [scores.sum()]
        def train(x, batch):
            scores = nn.Linear(4, 1)(x)
            (head(scores, batch.labels)[0] + scores.pow(2).mean()).backward(retain_graph=True)
            (broken_head(scores, x)[0] + scores.pow(2).mean()).backward()
    """,
    "a default that no arm replaces is kept": """
        def run(kind):
            for _ in range(100):
                mask = torch.ones(3)
                if kind == "none":
                    mask = torch.zeros(3).cuda()
                elif kind == "all":
                    mask = torch.ones(3).cuda()
                print(torch.ones(3).cuda() * mask)  # expect: TNS205
    """,
    "an old release gets the mask that it wants": """
        def select(x, y):
            if torch.__version__ == "1.1.0":
                x = torch.masked_select(x.float(), x.byte())
            if y.legacy == "1.1.0":
                return torch.masked_select(x.float(), x.byte())  # expect: TNS303
    """,
    "a reset runs without grad": """
        class Prompt(nn.Module):
            def __init__(self):
                super().__init__()
                self.context = nn.Parameter(torch.ones(3))
            def reset(self):
                self.context.zero_()
            def shrink(self):
                self.context.mul_(0.5)  # expect: TNS403
    """,
    "the end of an epoch gets what the steps kept": """
        class Task(nn.Module):
            def validation_epoch_end(self, outputs):
                return outputs[0] + torch.ones(3)
            def combine(self, outputs):
                return outputs[0] + torch.ones(3)  # expect: TNS205
    """,
    "a script that chooses no GPU copies from habit": """
        from data import read
        rows, others = read()
        table = torch.cat([torch.zeros(1, 3), rows]).cpu()
        def gather(reader):
            rows, others = reader()
            return torch.cat([torch.zeros(1, 3), rows + 1]), rows.cpu()  # expect: TNS205
        print(rows.cpu())
    """,
    "a view puts the batch axis back": """
        def restored(x, rest):
            score = nn.Linear(4, 1)(x.view(len(x), 4)).squeeze()
            if len(score.shape) == 0:
                score = score.view(1)
            return torch.cat([score, rest])
        def dropped(x, rest):
            score = nn.Linear(4, 1)(x.view(len(x), 4)).squeeze()  # expect: TNS503
            return torch.cat([score, rest])
    """,
    "each pass writes to another of a model's outputs": """
        def train(model, x):
            loss = 0
            for level, output in enumerate(model(x)):
                output[..., 0] *= 2
                loss = loss + F.mse_loss(output, x)
            loss.backward()
        def train_on_one(model, x, levels):
            loss, output = 0, model(x)
            for level in levels:
                output[..., 0] *= 2  # expect: TNS405
                loss = loss + F.mse_loss(output, x)
            loss.backward()
    """,
    "the last arm of a test of the rank": """
        def spread(x):
            x = nn.Embedding(9, 4)(x).transpose(1, 2)
            return x if x.dim() == 3 else x.view(-1, 1, 1)
        def flattened(x, keep):
            x = nn.Embedding(9, 4)(x).transpose(1, 2)
            return x if keep else x.view(-1, 1, 1)  # expect: TNS101
    """,
    "a model that one path leaves behind is one mistake": """
        def run(args):
            first, second = nn.Linear(4, 4), nn.Linear(4, 4)
            if args.workers > 0:
                first.cuda(), second.cuda()
            hidden = first(torch.ones(2, 4).cuda())  # expect: TNS205
            return second(hidden)
    """,
    "a table that grows knows its buffer": """
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("rows", torch.ones(4))
            def forward(self, x):
                kept, other = torch.ones(4), torch.ones(4)
                if hasattr(self, "rows"):
                    kept = kept.to(self.rows.device)
                if hasattr(self, "columns"):
                    other = other.to(self.rows.device)
                scaled = x * kept
                return scaled * other  # expect: TNS205
    """,
    "the levels of a pyramid differ in size": """
        def fuse(maps):
            levels = [F.pad(nn.Conv2d(3, 3, 1)(each), (1, 1)) for each in maps]
            top = levels[1] + F.interpolate(levels[2], scale_factor=2)
            return levels[0] + F.interpolate(levels[0], scale_factor=2)  # expect: TNS501
    """,
    "a model in evaluation mode only gives targets": """
        def train(loader):
            student, reference = nn.Linear(4, 4), nn.Linear(4, 4)
            optimizer = torch.optim.SGD(student.parameters(), 0.1)
            reference.eval()
            for x in loader:
                optimizer.zero_grad()
                F.mse_loss(student(x), reference(x)).backward()
                optimizer.step()
        def train_body(loader):
            body, head = nn.Linear(4, 4), nn.Linear(4, 4)
            optimizer = torch.optim.SGD(body.parameters(), 0.1)  # expect: TNS708
            for x in loader:
                optimizer.zero_grad()
                head(body(x)).sum().backward()
                optimizer.step()
    """,
    "a parameter that is moved as it is made is one mistake": """
        class Token(nn.Module):
            def __init__(self):
                super().__init__()
                self.token = nn.Parameter(torch.zeros(4)).cuda()  # expect: TNS708
    """,
    "a bound beside a number is a number": """
        x = torch.ones(3, device="cuda")
        y = x.clamp(0, torch.tensor(2.0))
        z = x.clamp(torch.zeros(3), torch.ones(3))  # expect: TNS205
    """,
    "a size is no tensor, however it is annotated": """
        class Grid(nn.Module):
            def forward(self, resolution: tuple[int] | None, lengths: torch.Tensor):
                rows = torch.arange(4) + (resolution[0] - 1)
                return rows + lengths  # expect: TNS205
    """,
    "a masked mean keeps the width": """
        class Pool(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(4, 2)
            def forward(self, x, mask, y):
                mean = (self.head(x) * mask.unsqueeze(-1)).sum(dim=1) / mask.sum(1, keepdim=True)
                return F.mse_loss(mean, y)
            def loss(self, x, y):
                best = self.head(x).max(1)[0]
                return F.mse_loss(best, y.sum(1, keepdim=True))  # expect: TNS502
    """,
    "a layer is of one class": """
        for layer in [nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8)]:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
            if isinstance(layer, nn.BatchNorm2d):
                nn.init.xavier_normal_(layer.weight)  # expect: TNS501
    """,
    "a method that the settings pass over is for other settings": """
        class Mix(nn.Module):
            def __init__(self, count):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(count, 4, 3))
                self.run = self.single if count == 1 else self.several
            def single(self):
                return F.linear(torch.ones(2, 3), self.weight.view(4, 3).cpu())
            def several(self):
                return self.weight.sum()
            def unrelated(self):
                return self.weight.view(4, 3)  # expect: TNS501
        Mix(5).run()
    """,
    "a device that is written is not forgotten": """
        class Ramp(nn.Module):
            def __init__(self):
                super().__init__()
                self.device, self.sampler = None, build()
            def forward(self):
                gain = self.sampler.draw().unsqueeze(0)
                fine = gain * torch.linspace(0, 1, 8, device=self.device)
                return fine, gain * torch.linspace(0, 1, 8)  # expect: TNS205
    """,
    "the arm for the CPU converts at once": """
        def as_array(x):
            return x.cpu().data.numpy() if hasattr(x, "is_cuda") and x.is_cuda else x.data.numpy()
        device = torch.device("cuda")
        def scores(x):
            return x.detach().numpy()  # expect: TNS202
    """,
    "a model that is left on the CPU runs there": """
        class Decay(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.steps = nn.Linear(4, 4), torch.arange(4.0)
            def forward(self, x):
                return torch.zeros(2, 4, device=x.device) * self.steps
        class Unused(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.steps = nn.Linear(4, 4), torch.arange(4.0)
            def forward(self, x):
                return torch.zeros(2, 4, device=x.device) * self.steps  # expect: TNS205
        Decay()(read_sample())
    """,
    "what is given to `int` is a number": """
        class Resample(nn.Module):
            def forward(self, wave, rate, gain):
                times = torch.arange(int(rate)) / rate
                return torch.arange(8) / gain  # expect: TNS205
    """,
    "a function that gives no loss reports on one": """
        def compute_losses(predictions, truths, log):
            log["error"] = truths.detach().numpy()
        def compute_loss(predictions, truths):
            return predictions.mean() * truths.detach().numpy().max()  # expect: TNS202
    """,
    "a merged axis is split again": """
        def pyramid(volume, level):
            b, h, w = volume.shape[0], volume.shape[1], volume.shape[2]
            flat = torch.rand(b * h * w, 1, h, w).exp()
            return flat.view(b, h, w, h // 2**level, w // 2**level)
        def tokens(x):
            b, c, h, w = x.shape
            return x.reshape(b, h * w, c)  # expect: TNS105
    """,
    "a handler keeps what has no `item`": """
        def fit(loader, step, kept, other):
            losses, raw = [], []
            for batch in loader:
                loss = step(batch)
                loss.backward()
                raw.append(loss)  # expect: TNS404
                try:
                    losses.append(loss.item())
                except AttributeError:
                    losses.append(loss)
    """,
    "the data of an unknown result has no gradient": """
        out = export(torch.ones(2, requires_grad=True))
        fine = out.data.cpu().numpy()
        wrong = out.cpu().numpy()  # expect: TNS201
    """,
    "a grey picture is given three channels": """
        class GreyLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.head, self.score = nn.Conv2d(4, 1, 1), nn.Linear(4, 1)
            def forward(self, x):
                grey = self.head(x)
                return (grey - grey.new_tensor([0.4, 0.5, 0.6]).view(-1, 1, 1)).abs().mean()
        error = nn.Linear(4, 1)(torch.ones(3, 4)) - torch.ones(3)  # expect: TNS502
        error.abs().mean().backward()
    """,
    "two sizes written as -1 may be one": """
        def scores(queries, keys, groups):
            width = queries.shape[1]
            queries, keys = queries.view(groups, -1, width), keys.view(groups, -1, width)
            return torch.bmm(queries, keys.transpose(2, 1)).view(-1, queries.size(1))
        def pixels(x):
            b, c, h, w = x.shape
            return x.view(-1, c)  # expect: TNS105
    """,
    "a list of sizes is changed": """
        def widen(frames):
            frame = frames[:, 0]
            size = list(frame.size())
            size[1] = 8
            size.append(2)
            b, c, h = frame.shape
            same = torch.zeros(list(frame.size())).permute(0, 1, 2, 3)  # expect: TNS501
            return torch.zeros(size).permute(0, 1, 2, 3)
    """,
    "a count is a metric": """
        class CloseLoss(nn.Module):
            def forward(self, output, target):
                return ((output - target).abs() < 0.1).sum().float() / output.numel()
        class OverlapLoss(nn.Module):
            def forward(self, output, target):
                return 1 - ((output > 0.5).float() * target).sum()  # expect: TNS402
    """,
    "one trial on random input is no evaluation": """
        net, other = nn.Linear(4, 2).eval(), nn.Linear(4, 2).eval()
        print(net(torch.randn(1, 4)).shape)
        print(other(torch.from_numpy(np.load("x.npy")).float()).argmax())  # expect: TNS704
    """,
    "another object has a flatten of its own": """
        def search(query, x):
            query.filter("kind")
            query.flatten()
            x.flatten()  # expect: TNS206
            return x.sum()
    """,
    "a part that overrides `to` moves its own tensors": """
        class Schedule(nn.Module):
            def __init__(self):
                super().__init__()
                self.betas = torch.linspace(0, 1, 8)
            def to(self, device):
                self.betas = self.betas.to(device)
        class Diffusion(nn.Module):
            def __init__(self):
                super().__init__()
                self.schedule, self.alphas = Schedule(), torch.ones(8)
            def prepare(self, where):
                self.schedule.to(where)
            def scaled(self, x):
                return x * self.alphas  # expect: TNS205
            def noise(self):
                return self.schedule.betas * torch.ones(8, device="cuda")
    """,
    "a container with layers is true": """
        class Block(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.fc = nn.Linear(4, 8)
                self.shortcut = nn.Sequential(nn.Linear(4, 8)) if width else nn.Sequential()
            def forward(self, x):
                return self.fc(x) + (self.shortcut(x) if self.shortcut else x)  # expect: TNS501
        class Other(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc, self.shortcut = nn.Linear(4, 8), nn.Sequential(nn.Linear(4, 8))
            def forward(self, x):
                return self.fc(x) + (self.shortcut(x) if self.shortcut else x)
        Other()(torch.ones(2, 4)), Block(0)(torch.ones(2, 4))
    """,
    "a method of the file's own class is no tensor's": """
        class Node:
            def expand(self, moves, priors):
                self.children = [Node() for _ in moves]
        def search(node, scores, moves):
            node.expand(moves, scores)
            scores.squeeze(0)  # expect: TNS206
    """,
    "a wrapper keeps the weights of a part out of sight": """
        import zoo
        def train(loader):
            net = zoo.create_model().cuda()
            optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
            net.body = nn.DataParallel(net.body)
            net.head = nn.Sequential(net.head, nn.Linear(4, 2))  # expect: TNS708
            for x in loader:
                optimizer.zero_grad()
                net(x.cuda()).sum().backward()
                optimizer.step()
    """,
    "a module's preprocessing serves a loader": """
        def as_array(picture):
            return np.array(picture)
        def other_array(picture):
            return np.array(picture)  # expect: TNS202
        def resized(picture):
            if type(picture).__module__ != np.__name__:
                picture = picture.cpu().numpy()
            return np.array(picture)
        class Depth(nn.Module):
            def train_preprocess(self, picture):
                return as_array(picture.permute(1, 2, 0))
            def depth_of(self, picture):
                return resized(picture.permute(1, 2, 0)), other_array(picture.permute(1, 2, 0))
    """,
    "an argument that is unpacked may be a tuple": """
        class Fusion(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.up = nn.Conv2d(4, 4, 1), nn.Upsample(scale_factor=2)
            def forward(self, inputs: torch.Tensor):
                fine, coarse = inputs
                fine, coarse = self.conv(fine), self.conv(coarse)
                return fine + self.up(coarse), fine + self.up(fine)  # expect: TNS501
    """,
    "a reshape that keeps the last axis only merges the others": """
        def logits(scores, pooled):
            slots, h, w, n, n = scores.shape
            pairs = scores.transpose(3, 4).exp()
            b, c, t = pooled.shape
            pairs.reshape(-1, n).sum(), pooled.view(-1, c, 1).sum()
            return pooled.view(-1, c)  # expect: TNS105
    """,
    "a test of the device or the type is no path to a fault": """
        def run(x, options, batch):
            net, other = nn.Linear(4, 4), nn.Linear(4, 4)
            if options.gpu is not None:
                net.cuda()
            if options.resume:
                other.cuda()
            y = torch.ones(2, 4)
            if type(batch) == list:
                y = y.cuda()
            net(x.cuda()), y + x.cuda()
            return other(x.cuda())  # expect: TNS205
    """,
    "a class attribute that a method sets is not its first value": """
        class Config:
            DEVICE = torch.device("cpu")
            HOST = torch.device("cpu")
            def select(self):
                Config.DEVICE = torch.device("cuda")
        def run(x):
            net = nn.Linear(4, 4).cuda()
            return net(x.to(Config.DEVICE)), net(x.to(Config.HOST))  # expect: TNS205
        def again(x):
            return nn.Linear(4, 4).cuda()(x.to(Config.DEVICE))
    """,
    "the index of a device moves a tensor": """
        def grid(x):
            x, rows = x.cuda(), torch.ones(4)
            device = x.get_device()
            if device >= 0:
                rows = rows.to(device)
            return x * rows, x * torch.ones(4)  # expect: TNS205
        def again(x):
            return x.cuda() * torch.ones(4).to(x.get_device())
    """,
    "a distribution's parameters can be moved": """
        def divergences():
            normal = torch.distributions.Normal
            given = normal(torch.zeros(4).cuda(), torch.ones(4).cuda())
            moved, left = normal(torch.zeros(4), torch.ones(4)), normal(torch.zeros(4), 1)
            moved.loc, moved.scale = moved.loc.cuda(), moved.scale.cuda()
            torch.distributions.kl_divergence(given, moved)
            return torch.distributions.kl_divergence(given, left)  # expect: TNS205
    """,
    "a count is not where its quotient is": """
        def words(vocabulary, scores):
            index = torch.ones(4) % vocabulary.num_words
            scaled = torch.ones(4) * scores  # expect: TNS205
            return (index % vocabulary.num_words).cpu(), (scores * 2).cpu()
    """,
    "a loss with lengths may take its targets on the CPU": """
        def step(criterion, scores, sizes):
            targets = torch.ones(4).long()
            criterion(scores.cuda(), targets, sizes, sizes)
            criterion(scores.cuda(), targets)  # expect: TNS205
    """,
    "a model is built on the CPU": """
        def with_loops(links):
            return links + torch.eye(4).to(links.device)
        def smoothed(links):
            return links + torch.ones(4) + torch.eye(4).to(links.device)  # expect: TNS205
        class Graph(nn.Module):
            def __init__(self, links):
                super().__init__()
                self.links = with_loops(links) * torch.ones(4)
    """,
    "lists of literals are compared": """
        def stage(stride, x):
            shortcut = None
            if stride != [1, 1]:
                shortcut = nn.Conv2d(4, 4, 1, stride)
            y = nn.Conv2d(4, 4, 1, 2)(x)
            return y + (x if shortcut is None else shortcut(x))
        stage([2, 2], torch.ones(1, 4, 8, 8))
    """,
    "an integer takes the arm for integers": """
        def pick(which):
            if not isinstance(which, int):
                return torch.tensor(which)[0]
            return torch.tensor(which)[0]  # expect: TNS501
        def all_of(names):
            return [pick(at) for at in range(len(names))]
    """,
    "a forward may take a list": """
        class Hops(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 4)
            def forward(self, nodes_list):
                nodes_list[0] = self.fc(nodes_list[0])
                return nodes_list[0].sum()
    """,
    "NumPy does not wrap a number that uint8 cannot hold": """
        def deepen(picture):
            pixels = np.array(picture.convert("RGB"))
            deep = pixels * 256
            return deep, pixels * 4  # expect: TNS301
    """,
    "a vector may be transposed": """
        def load(weights):
            layer = nn.Linear(4, 8)
            with torch.no_grad():
                layer.bias.copy_(torch.from_numpy(weights["bias"]).t())
                layer.bias.copy_(torch.ones(4, 8).t())  # expect: TNS501
    """,
    "an attribute's `astype` and an abstract `__init__` are their own": """
        from abc import abstractmethod
        class Head(nn.Module):
            @abstractmethod
            def __init__(self, width): ...
        class Agent:
            def to(self, dtype):
                self.env.astype(dtype)
                self.table = np.ones(3)
                self.table.astype(dtype)  # expect: TNS206
    """,
    "a parameter moves with its module, on the path that made it one": """
        class Encoding(nn.Module):
            def __init__(self, learned=False):
                super().__init__()
                self.table = torch.FloatTensor(np.ones((4, 4)))
                if learned:
                    self.table = nn.Parameter(self.table)
                self.learned = learned
            def forward(self, x):
                if not self.learned:
                    self.table = self.table.to(x.device)
                return x @ self.table.T
        class Unmoved(nn.Module):
            def __init__(self, learned=False):
                super().__init__()
                self.table = torch.FloatTensor(np.ones((4, 4)))
                if learned:
                    self.table = nn.Parameter(self.table)
            def forward(self, x):
                return x @ self.table.T  # expect: TNS205
    """,
    "a layer that is set is there": """
        class Block(nn.Module):
            def __init__(self, stride):
                super().__init__()
                self.conv = nn.Conv2d(4, 4, 1, 2)
                if stride != 1:
                    self.shortcut = nn.Conv2d(4, 4, 1, stride)
            def forward(self, x):
                return self.conv(x) + (self.shortcut(x) if hasattr(self, "shortcut") else x)
        Block(2)(torch.ones(1, 4, 8, 8))
    """,
    "a flat list may be read by columns": """
        def points(flat):
            pairs = torch.as_tensor(flat).reshape(5, 2)
            return pairs.reshape(2, 5).T, pairs.reshape(2, 5).exp()  # expect: TNS105
        def by_columns(flat):
            return torch.as_tensor(flat).reshape(5, 2).reshape(2, 5).T
    """,
    "a squeeze may come after a look at the batch": """
        def embed(x, y):
            x, y = F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(y, 1)
            (n, c, _, _), (n, c, _, _) = x.shape, y.shape
            if x.shape[0] != 1:
                F.normalize(x.squeeze(), dim=1).sum()
            return F.normalize(y.squeeze(), dim=1)  # expect: TNS503
    """,
    "a sum that its first term starts holds no earlier step": """
        def train(loader, length):
            net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
            optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
            for x in loader:
                for t in range(1, length):
                    if t == 1:
                        loss = net(x).square().sum()
                    else:
                        loss = loss + net(x).square().sum()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    """,
    "a stack of own layers takes what they take": """
        class Planar(nn.Module):
            def forward(self, x, **masks):
                return x
        x = torch.ones(2, 3, 4, 8)
        nn.TransformerEncoder(Planar(), 2)(x)
        nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2), 2)(x)  # expect: TNS501
    """,
    "a step that backpropagates by hand is not backpropagated again": """
        import lightning
        class Adversarial(lightning.LightningModule):
            def __init__(self, by_hand):
                super().__init__()
                self.fc, self.automatic_optimization = nn.Linear(4, 4), not by_hand
            def training_step(self, batch, index):
                loss = self.fc(batch).square().sum()
                self.manual_backward(loss)
                return loss
        lightning.Trainer().fit(Adversarial(options.gan), [torch.ones(2, 4)])
    """,
    "an index of unknown rank may select, which converts": """
        def merge(groups, mask):
            canvas = torch.zeros(3, 4, 4)
            for group in torch.unique(groups, return_inverse=True)[1]:
                canvas[group] = torch.ones(4, 4) > 0
            canvas[torch.arange(2)] = torch.ones(4, 4) > 0  # expect: TNS303
    """,
    "a processor works on the CPU": """
        def load(model, device):
            return model.to(device)
        class SpeechProcessor:
            def is_special(self, ids):
                return torch.isin(ids[:, 1:], torch.tensor([0, 1]))
        class Decoding:
            def is_special(self, ids):
                return torch.isin(ids[:, 1:], torch.tensor([0, 1]))  # expect: TNS205
    """,
    "the type of a tensor is known": """
        def joined(state):
            if type(state) == np.ndarray:
                return np.concatenate([state, state])
            return torch.cat([state, state])
        def flipped(state):
            return np.flip(state) if type(state) is torch.Tensor else state  # expect: TNS202
        joined(torch.ones(2).cuda()), joined(np.ones(2)), flipped(torch.ones(2).cuda())
    """,
    "an arm may unpack its own kind of loss": """
        def step(x, kind):
            loss = F.mse_loss(x, x)
            if kind == "variational":
                loss, divergence = loss
            total, count = F.mse_loss(x, x)  # expect: TNS501
    """,
    "a model that is given an array converts it": """
        def act(model):
            model.cuda()
            return model(np.ones(3, dtype=np.float32)), model(torch.ones(3))  # expect: TNS205
        def act_on_array(model):
            return model.cuda()(np.ones(3, dtype=np.float32))
    """,
    "an item is what was last put under the same index": """
        def loaded(count):
            frames = [np.zeros((4, 4, 3)) for _ in range(count)]
            for i in range(count):
                frames[i] = frames[i][:, :, ::-1]
                frames[i] = frames[i] / 255.0
                kept = torch.from_numpy(frames[i])
                frames[i] = frames[i][::-1]
                kept = torch.from_numpy(frames[i])  # expect: TNS102
    """,
    "popped items have their own sizes": """
        def decode(x, blocks):
            skips = [F.avg_pool2d(x.view(1, 3, x.size(2), x.size(3)), 2) for _ in blocks]
            return torch.cat([F.interpolate(skips.pop(), scale_factor=2), skips.pop()], 1)
    """,
    "formatting a tensor gives text": """
        loss = torch.rand(3).sum()
        print(("%.4f," % loss)[:-1])
        print(loss[:-1])  # expect: TNS501
    """,
    "an extension resizes an empty output": """
        import correlation_cuda
        def correlate(x):
            filled, left = torch.empty(0), torch.empty(0)
            correlation_cuda.forward(x, filled)
            conv, rest = nn.Conv2d(5, 1, 1), torch.ones(1, 2, 4, 4)
            fits = conv(torch.cat([filled, rest], 1))
            return fits, conv(torch.cat([left, rest], 1))  # expect: TNS501
    """,
    "assigned weights bring their own dtype": """
        kept, assigned, x = nn.Linear(4, 4), nn.Linear(4, 4), torch.ones(4).bfloat16()
        kept.load_state_dict(state)
        assigned.load_state_dict(state, assign=True)
        assigned(x)
        kept(x)  # expect: TNS303
    """,
    "a type's name says where a tensor goes": """
        table = torch.ones(3)
        torch.ones(3, device="cuda").type(table.type()) * table
        torch.ones(3, device="cuda").type(table.dtype) * table  # expect: TNS205
    """,
    "a default device is the script's own": """
        device = torch.device("cpu")
        net = nn.Linear(4, 4).to(device)
        def score(x, device=device):
            return net(x.to(device))
        def other(x, device):
            return net(x.to(device))  # expect: TNS205
    """,
    "a count of GPUs chooses one": """
        def run(args):
            net, x = nn.Linear(4, 4), torch.ones(4)
            if args.cuda > 0:
                net.cuda()
            net(x.cuda() if args.cuda > 0 else x)
            net(x)  # expect: TNS205
    """,
    "the loss need not be the first result": """
        class NamedLoss(nn.Module):
            def forward(self, logits, target):
                loss = F.cross_entropy(logits, target)
                return logits.argmax(1), loss
    """,
    "a number beside a module's input may go to NumPy": """
        class Kernel(nn.Module):
            def forward(self, x, freedom):
                return x * np.sqrt(freedom * np.pi)
        class Root(nn.Module):
            def forward(self, x, freedom):
                return np.sqrt(x * freedom)  # expect: TNS202
    """,
    "a model that is left behind is reported once": """
        class Two(nn.Module):
            def __init__(self):
                super().__init__()
                self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
            def forward(self, x):
                y = self.a(x)  # expect: TNS205
                return y, self.b(x)
        Two()(torch.ones(4).cuda())
    """,
    "a decorator out of sight may convert the result": """
        from tools import as_arrays, timer
        @as_arrays
        def value(x):
            return x.cuda()
        @timer
        def timed(x):
            return x.cuda()
        np.mean(value(torch.ones(2)))
        np.mean(timed(torch.ones(2)))  # expect: TNS202
    """,
    "a part whose base is out of sight moves with its model": """
        from torchvision import models
        class Stem(models.ResNet):
            def __init__(self):
                self.conv = nn.Conv2d(3, 8, 3)
        class Plain:
            def __init__(self):
                self.conv = nn.Conv2d(3, 8, 3)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.stem, self.plain = Stem(), Plain()
            def forward(self, x):
                y = self.stem.conv(x)
                return y, self.plain.conv(x)  # expect: TNS205
    """,
    "a layer's type is known": """
        for layer in [nn.Linear(4, 4), nn.BatchNorm1d(4)]:
            if type(layer) == nn.Linear:
                nn.init.kaiming_normal_(layer.weight)
            else:
                nn.init.xavier_normal_(layer.weight)  # expect: TNS501
    """,
    "a pair is no number": """
        x, stride = torch.ones(1, 4, 8, 8), (2, 2)
        shortcut = F.avg_pool2d(x, 2) if stride != 1 else x
        F.max_pool2d(x, 2) + shortcut
        F.max_pool2d(x, 2) + x  # expect: TNS501
    """,
    "a callback fills a list": """
        import canvas
        boxes, none = [], []
        def on_click(event):
            boxes.append(event.box)
        canvas.connect(on_click)
        fits = torch.tensor(boxes) / torch.ones(4)
        torch.tensor(none) / torch.ones(4)  # expect: TNS501
    """,
    "a loader's device is not chosen": """
        def run(loader):
            net, x = nn.Linear(4, 4).cuda(), torch.ones(4)
            y = x.cuda() if loader.device == "cpu" else x.to(loader.device)
            return net(y), net(x)  # expect: TNS205
    """,
    "a parameter that is named as an array is on the CPU": """
        class Lookup(nn.Module):
            def forward(self, x, index_np):
                return np.unique(index_np[0]), np.unique(x[0])  # expect: TNS202
    """,
    "each of many choices of layers moves with its model": """
        class Net(nn.Module):
            def __init__(self, flat, kind):
                super().__init__()
                if flat:
                    if kind == "a":
                        self.layers = nn.ModuleList([nn.Linear(4, 4)])
                    elif kind == "b":
                        self.layers = nn.ModuleList([nn.Linear(4, 4)])
                    elif kind == "c":
                        self.layers = nn.ModuleList([nn.Linear(4, 4)])
                else:
                    if kind == "a":
                        self.layers = nn.ModuleList([nn.Linear(4, 4)])
                    elif kind == "b":
                        self.layers = nn.ModuleList([nn.Linear(4, 4)])
                self.flat, self.plain = flat, torch.ones(4)
            def forward(self, x):
                if self.flat:
                    for layer in self.layers:
                        x = layer(x)
                return x
            def other(self, x):
                return self.plain + x  # expect: TNS205
    """,
    "the GPU numbered 1 is a GPU": """
        nn.Linear(4, 4).to(1)(torch.ones(4).to(1)).sum().backward()
        nn.Linear(4, 4).to(1)(torch.ones(4))  # expect: TNS205
    """,
    "an array of objects holds tensors": """
        kept, numbers = np.zeros((2, 2)).astype(object), np.zeros((2, 2))
        kept[0, 1] = torch.ones(2, device="cuda")
        numbers[0] = torch.ones(2, device="cuda")  # expect: TNS202
    """,
    "a size that a path tests is not unrelated to it": """
        def weights(x):
            batch, n = x.shape
            right = torch.zeros(batch, 1) if n == 0 else torch.zeros(batch, n + 1)
            fits = torch.stack([torch.zeros(batch, n + 1), right])
            return fits, torch.stack([torch.zeros(n + 1), torch.zeros(n + 2)])  # expect: TNS501
    """,
    "an early return does not say which result is the loss": """
        class DepthLoss(nn.Module):
            def forward(self, pred, target):
                loss = F.l1_loss(pred, target)
                if target.numel() == 0:
                    return pred.sum() * 0, loss.detach()
                return loss * 2, loss.detach()
    """,
    "a wrong rank is reported where the shape is unpacked, and not on the lines after it": """
        def columns(table, weights):
            batch, rows, width = table.shape  # expect: TNS501
            return table[:, :, 0] + weights[0, 0]
        def rows(table):
            batch, *rest = table.shape
            return table[:, :, 0]  # expect: TNS501
        columns(torch.zeros(3, 4), torch.zeros(3))
        rows(torch.zeros(3, 4))
    """,
    "a size is read from an axis that may be there": """
        def width(x):
            return x.size(2) if x.dim() > 2 else x.shape[-1]
        def depth(x):
            try:
                return x.shape[2]
            except IndexError:
                return 1
        flat = torch.zeros(3, 4)
        width(flat), depth(torch.zeros(3, 4))
        torch.zeros(3, 4).size(-3)  # expect: TNS501
        np.zeros((3, 4)).shape[2]  # expect: TNS501
    """,
    "the members of an enum decide a test": """
        import enum
        class Layout(enum.Enum):
            FLAT = enum.auto()
            CUBE = enum.auto()
        class Rank(enum.IntEnum):
            TWO = 2
        class Name(enum.Enum):
            OLD = NEW = "same"
        def ordered(x, layout, rank):
            if layout is Layout.CUBE or rank == 3 or Name.OLD != Name.NEW:
                x = x.permute(0, 2, 1)
            if layout in (Layout.FLAT, Layout.CUBE) and Name.NEW.value == "same":
                return x.t()
            return x.reshape(5)
        ordered(torch.zeros(3, 4), Layout.FLAT, Rank.TWO).view(-1)  # expect: TNS101
    """,
    "a list of GPUs that is not empty is a choice of a GPU": """
        def placed(net, gpu_ids, shared):
            if shared:
                net = nn.parallel.DistributedDataParallel(convert(net))
            elif len(gpu_ids) > 0:
                net = nn.DataParallel(net.to(gpu_ids[0]))
            return net
        def main(opt):
            device = torch.device("cuda") if opt.gpu_ids else torch.device("cpu")
            x = torch.zeros(2, 3).to(device)
            placed(nn.Linear(3, 4), opt.gpu_ids, opt.shared)(x)
            nn.Linear(3, 4)(x)  # expect: TNS205
    """,
    "what is a buffer under one option and a layer under another moves": """
        class Positions(nn.Module):
            def __init__(self, learnt):
                super().__init__()
                self.learnt = learnt
                if learnt:
                    self.table, self.plain = nn.Embedding(5, 4), nn.Embedding(5, 4)
                else:
                    self.register_buffer("table", torch.zeros(5, 4))
                    self.plain = torch.zeros(5, 4)
            def forward(self, x, ids):
                table = self.table(ids) if self.learnt else self.table[:3]
                plain = self.plain(ids) if self.learnt else self.plain[:3]
                x = x + table
                return x + plain  # expect: TNS205
    """,
    "a value that was brought to the CPU is not taken to be on the GPU": """
        class Agent:
            def returns(self, model, state):
                value = model(state.to(self.device)).cpu()
                return self.gamma * value * torch.ones(4, 1)
            def noisy(self, state):
                return state.float() * torch.ones(4, 1)  # expect: TNS205
    """,
    "a mask whose other values are overwritten is small": """
        import cv2
        def merged(first, second):
            a, b = cv2.imread(first, 0), cv2.imread(second, 0)
            a[a != 0] = 100
            b[b > 0] = 2
            labels = a + b
            b[a > 0] = 200
            return labels, a + b  # expect: TNS301
    """,
    "whatever builds the data is told the rank": """
        def train(model, build, args):
            model = nn.parallel.DistributedDataParallel(model)
            share = build(args.task)(args.file, world_size=args.world_size)
            whole = build(args.task)(args.file)
            own = torch.utils.data.DataLoader(share, shuffle=True)
            every = torch.utils.data.DataLoader(whole, shuffle=True)  # expect: TNS706
    """,
    "metrics stored beside the loss are no part of it": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(3, 1)
            def training_step(self, batch, name):
                y = self.head(batch)
                result = {"loss": y.square().mean()}
                result[name] = (y > 0).float().mean()
                return result
        class Broken(Net):
            def training_step(self, batch, name):
                y = self.head(batch)
                result = {"loss": y.mean() + (y > 0).float().mean()}  # expect: TNS402
                result[name] = y.max()
                return result
    """,
    "a `try` that logs a crash or raises again is no probe": """
        class Runner:
            def train(self):
                return torch.ones(2).cuda() + torch.ones(2)  # expect: TNS205
            def probe(self):
                return torch.ones(2).cuda() + torch.ones(2)
            def start(self):
                try:
                    if self.mode == "train":
                        self.train()
                except Exception as error:
                    print(error)
                try:
                    self.probe()
                except RuntimeError:
                    self.works = False
                try:
                    torch.ones(2) + torch.ones(3)  # expect: TNS501
                except RuntimeError as error:
                    if "out of memory" not in str(error):
                        raise
                try:
                    torch.empty(self.shape, device="meta")
                except RuntimeError as error:
                    raise ValueError("the shape is too large") from error
    """,
    "the number of a GPU is a choice of one": """
        def main(args):
            net, x, y = nn.Linear(3, 4), torch.zeros(2, 3), torch.zeros(2, 3)
            if args.gpu >= 0:
                net.cuda()
            if args.gpu != -1:
                x = x.cuda()
            net(x)
            net(y)  # expect: TNS205
    """,
    "one function is not another": """
        def flat(x):
            return x.t()
        def deep(x):
            return x.permute(2, 0, 1)
        def timed(method, x):
            return method(x[0]) if method == flat else method(x)
        timed(deep, torch.zeros(2, 3, 4))
        timed(flat, torch.zeros(2, 3, 4)).view(-1)  # expect: TNS101
    """,
    "a range over a size that is not known gives float64": """
        class Positions(nn.Module):
            def __init__(self, count, width):
                super().__init__()
                table = np.arange(count)[:, None] / np.power(10000, np.arange(width) / width)
                self.register_buffer("wide", torch.from_numpy(np.sin(table)))
                self.register_buffer("narrow", torch.from_numpy(np.sin(table)).float())
                self.head = nn.Linear(width, 2)
            def forward(self, x):
                self.head(x + self.narrow)
                return self.head(x + self.wide)  # expect: TNS302
    """,
    "the labels of a batch that Lightning has moved go to a metric": """
        import lightning
        from sklearn.metrics import accuracy_score
        class Task(lightning.LightningModule):
            def validation_step(self, batch, index):
                x, y = batch
                guesses = self.head(x).argmax(1).cpu()
                accuracy_score(y.cpu(), guesses)
            def test_step(self, batch, index):
                x, y = batch
                accuracy_score(y, self.head(x).argmax(1).cpu())  # expect: TNS202
    """,
    "a model is tuned in evaluation mode on purpose": """
        def tune(model, optimizer, loader, held_out):
            model.eval()
            for epoch in range(9):
                for x, y in loader:
                    optimizer.zero_grad()
                    F.cross_entropy(model(x), y).backward()
                    optimizer.step()
                model.eval()
        def train(model, optimizer, loader, held_out):
            model.train()
            for epoch in range(9):
                for x, y in loader:
                    optimizer.zero_grad()
                    F.cross_entropy(model(x), y).backward()
                    optimizer.step()
                model.eval()  # expect: TNS705
    """,
    "a comparison of unknown values is brought to the CPU": """
        def picked(batch, device):
            first = (batch["index"] % 4 == 0).cpu().detach().numpy()
            return first, (batch["index"] % 4 == 1).cuda().numpy()  # expect: TNS202
    """,
    "the eigenvalues of a tensor are an array": """
        values, vectors = np.linalg.eigh(torch.eye(2))
        values[::-1]
        vectors[::-1]  # expect: TNS102
    """,
    "a counter may be 0": """
        class Dense(nn.Module):
            def __init__(self, width, depth):
                super().__init__()
                self.fits = nn.ModuleList([nn.Linear((i + 2) * width, width) for i in range(depth)])
                self.wide = nn.ModuleList([nn.Linear((i + 3) * width, width) for i in range(depth)])
                self.start = nn.Linear(3, width)
            def forward(self, x):
                features = torch.cat([self.start(x), self.start(x)], dim=-1)
                self.fits[0](features)
                self.wide[0](features)  # expect: TNS501
    """,
    "an operand is brought to the CPU to meet one that is only copied there by habit": """
        def joined(seen, fresh):
            return torch.cat([seen, fresh.cpu()]), seen.cpu().numpy()
        def padded(seen):
            return torch.cat([seen, torch.zeros(2)]), seen.cpu().numpy()  # expect: TNS205
    """,
    "a callback runs before its model goes back to the CPU": """
        def main(measure):
            net = nn.Linear(3, 2).cuda()
            measure(lambda: net(torch.zeros(4, 3).cuda()))
            measure(lambda: net(torch.zeros(4, 5).cuda()))  # expect: TNS501
            net.cpu()
        main(profiler.measure)
    """,
    "a base class gives each process its share": """
        class Shared(torch.utils.data.Dataset):
            def __init__(self):
                self.part = torch.distributed.get_rank()
        class Pictures(Shared): ...
        class Sounds(torch.utils.data.Dataset): ...
        def train(model):
            model = nn.parallel.DistributedDataParallel(model)
            own = torch.utils.data.DataLoader(Pictures(), shuffle=True)
            every = torch.utils.data.DataLoader(Sounds(), shuffle=True)  # expect: TNS706
    """,
    "a fixed baseline is taken from the loss": """
        whole, pruned = nn.Linear(3, 2), nn.Linear(3, 2)
        x, y = torch.rand(4, 3), torch.zeros(4).long()
        with torch.no_grad():
            before = F.cross_entropy(whole(x), y)
            spread = pruned(x).std()  # expect: TNS402
        (F.cross_entropy(pruned(x), y) - before - spread).backward()
    """,
    "a loss that is not for training is computed without grad": """
        def token_loss(model, x, y, is_training):
            if is_training:
                loss = F.cross_entropy(model(x), y)
            else:
                with torch.no_grad():
                    loss = F.cross_entropy(model(x), y)
            return loss
        def word_loss(model, x, y, is_training):
            if is_training:
                with torch.no_grad():
                    loss = F.cross_entropy(model(x), y)  # expect: TNS402
            else:
                loss = F.cross_entropy(model(x), y)
            return loss
    """,
    "an index that names every axis leaves nothing to merge": """
        def last(states):
            rows = states[:, -1, :]
            return rows.view(-1, rows.size(-1))
        def flat(states):
            return states[:, :-1, :].view(-1, states.size(-1))  # expect: TNS101
    """,
    "labels of the wrong dtype are reported at the first loss that refuses them": """
        def step(opt):
            label, scores = torch.full((4,), 1), torch.rand(4)
            if opt.is_global:
                F.binary_cross_entropy(scores, label)  # expect: TNS303
            if opt.is_local:
                F.binary_cross_entropy(scores, torch.full_like(label, 0))
                F.binary_cross_entropy(scores, torch.full((4,), 0))  # expect: TNS303
    """,
    "a column is viewed with its length": """
        def first(grid, axes):
            count = grid.size(0)
            return axes[:, 0].view(count), axes[:, 1:].view(count * 2)  # expect: TNS101
    """,
    "nothing is known of the parts of a tensor that cannot be unpacked": """
        masks, instances = torch.zeros(1, 2, 8)  # expect: TNS501
        loss = F.mse_loss(masks, torch.zeros(1, 3, 8))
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


def test_layers_taken_to_be_of_different_classes_are_so():
    names = [name for name, row in tables.rows_of("torch").items() if isinstance(row, Layer)]
    classes = {name: cls for name in names if isinstance(cls := pydoc.locate(name), type)}
    assert len(classes) > 50
    for (name, cls), (other, base) in itertools.product(classes.items(), repeat=2):
        assert not (issubclass(cls, base) and are_apart(name, other)), (name, other)


@pytest.mark.parametrize(("path", "codes"), [("transforms.py", []), ("layers.py", ["TNS202"])])
def test_a_module_without_weights_among_transforms_runs_on_the_cpu(tmp_path, path, codes):
    code = "class Flip(nn.Module):\n    def forward(self, x):\n        return np.fliplr(x)\n"
    assert [each.code for each in findings_of(IMPORTS + code, path=str(tmp_path / path))] == codes


@pytest.mark.parametrize(("base", "codes"), [("torch.utils.data.Dataset", []), ("", ["TNS203"])])
def test_a_data_set_handles_host_data(base, codes):
    code = f"class Scans({base}):\n    def name(self, y: torch.Tensor):\n        return y.numpy()\n"
    assert [finding.code for finding in findings_of(IMPORTS + code)] == codes


def test_optional_values_that_hold_themselves_can_be_joined():
    def holding_itself():
        tensor = Tensor(Kind.TORCH)
        tensor.cell = Cell(OneOf((NONE, tensor)))
        return tensor.cell.value

    assert isinstance(join(holding_itself(), holding_itself()), Unknown)


@pytest.mark.parametrize(("path", "codes"), [("loader.py", []), ("model.py", ["TNS205"])])
def test_a_copy_to_the_cpu_shows_no_gpu_where_samples_are_made(tmp_path, path, codes):
    code = "import cv2\ndef stacked(img):\n"
    code += "    return torch.cat([img, torch.tensor(img.cpu().numpy()[None])])\n"
    assert [each.code for each in findings_of(IMPORTS + code, path=str(tmp_path / path))] == codes


def test_a_transform_that_follows_a_device_may_be_on_a_gpu(tmp_path):
    code = "def padded(x):\n    y = torch.ones(2, device=x.device)\n    return y.numpy()\n"
    found = findings_of(IMPORTS + code, path=str(tmp_path / "transforms.py"))
    assert [finding.code for finding in found] == ["TNS202"]


@pytest.mark.parametrize(("name", "codes"), [("test_pads", []), ("padded", ["TNS205"])])
def test_a_test_that_wants_a_gpu_chooses_one(tmp_path, name, codes):
    code = f"def {name}(x):\n    y = torch.ones(2, device=x.device)\n    y + torch.ones(2)\n"
    found = findings_of(IMPORTS + code, path=str(tmp_path / "test_padding.py"))
    assert [finding.code for finding in found] == codes


@pytest.mark.parametrize(("folder", "codes"), [("datasets", []), ("models", ["TNS205"])])
def test_a_module_without_weights_in_a_data_folder_runs_on_the_cpu(tmp_path, folder, codes):
    code = "class Pad(nn.Module):\n    def forward(self, x):\n"
    code += "        return torch.cat([x, torch.zeros(2, 3)])\n"
    found = findings_of(IMPORTS + code, path=str(tmp_path / folder / "utils" / "helpers.py"))
    assert [finding.code for finding in found] == codes


def test_a_tensor_that_fails_in_an_imported_helper_is_reported_at_its_first_call(tmp_path):
    (tmp_path / "helpers.py").write_text("def picked(table, at):\n    return table.gather(0, at)\n")
    code = """from helpers import picked
table = torch.ones(9).to("cuda" if torch.cuda.is_available() else "cpu")
steps, others = torch.full((2,), 3), torch.full((2,), 4)
first = picked(table, steps)
again = picked(table * 2, steps)
another = picked(table, others)
"""
    found = findings_of(IMPORTS + code, path=str(tmp_path / "train.py"))
    assert [(each.span.line, each.code) for each in found] == [(5, "TNS205"), (7, "TNS205")]


def test_a_view_fails_in_a_long_callee_that_only_a_first_pass_follows():
    code = "def merged(heads, scale):\n    count, length, width = heads.shape\n"
    code += "    heads = heads.relu()\n" * 120
    code += """    if scale.is_on:
        return heads.transpose(0, 1).view(length, count * width)
def encode(options):
    heads, total = torch.rand(2, 3, 4), 0
    for epoch in options.epochs:
        for step in options.steps:
            total = merged(heads, step) + merged(heads, step) + merged(heads, step)
"""
    assert [each.code for each in findings_of(IMPORTS + code)] == ["TNS101"]


@pytest.mark.parametrize(("device", "codes"), [("cpu", []), ("cuda", ["TNS202"])])
def test_a_file_that_names_only_the_cpu_uses_no_gpu(device, codes):
    code = f"def load(path):\n    return read(path, device=torch.device({device!r}))\n"
    code += "def table(layer):\n    return layer.outputs.detach().numpy()\n"
    assert [each.code for each in findings_of(IMPORTS + code)] == codes
