"""Public bugs that a lost fact once hid, reduced, each beside correct code that resembles it."""

import pytest

from tests.analysis.support import DEFAULT_CODES, assert_expected

CASES = {
    "an attribute holds what its only filling method puts there": """
        import cv2
        class Graph:
            def __init__(self, name):
                self.image = self.widened = self.either = None
                self.load(name)
            def load(self, name):
                self.image = self.either = cv2.imread(name)
                self.widened = self.image.astype(np.float32)
            def replace(self, other):
                self.either = other
            def edges(self):
                a = self.image[1:] - self.image[:-1]  # expect: TNS301
                return a, self.widened[1:] - self.widened[:-1], self.either[1:] - self.either[:-1]
    """,
    "a list holds what other methods append": """
        class Agent:
            def __init__(self):
                self.net, self.costs, self.shown = nn.Linear(4, 1).cuda(), [], []
            def learn(self, x):
                loss = self.net(x).mean()
                loss.backward()
                self.costs.append(loss.detach())
                self.shown.append(loss.detach().cpu())
            def report(self):
                return np.mean(self.shown), np.mean(self.costs)  # expect: TNS202
            def quietly(self):
                return np.mean(self.shown)
    """,
    "an append under an unknown key reaches the lists": """
        def train(phases):
            history, kept = {"train": [], "val": []}, {"train": [], "val": []}
            for phase in phases:
                history[phase].append(torch.rand(8, device="cuda").sum())
                kept[phase].append(torch.rand(8, device="cuda").sum().item())
            np.mean(kept["val"])
            np.mean(history["val"])  # expect: TNS202
    """,
    "what is given to a model in sight is a tensor": """
        class Net(nn.Module):
            def forward(self, x):
                return x
        def step(batch, head, device):
            x = batch[0]
            x.to(device)  # expect: TNS206
            head.to(device)
            return Net()(x), x[:, 0], head
    """,
    "`format` names an attribute": """
        class Stack(nn.Module):
            def __init__(self):
                super().__init__()
                setattr(self, "layer{}".format(1), nn.Linear(4, 2))
            def forward(self):
                self.layer1(torch.ones(3, 4).to(self.layer1.weight))
                return self.layer1(torch.ones(3, 5).to(self.layer1.weight))  # expect: TNS501
    """,
    "an index carries no gradient": """
        net, table = nn.Linear(4, 5), torch.rand(5)
        out = net(torch.randn(8, 4))
        ids = out.argmax(-1)  # expect: TNS402
        (out.pow(2).mean() + table[ids].sum() + out[:, ids].sum()).backward()
    """,
    "what is named as losses had a gradient": """
        def total_loss(logits, target, layers, sizes):
            losses = [layer.balance() for layer in layers]
            loss = F.cross_entropy(logits, target) + torch.tensor(sizes).mean()
            return loss + torch.tensor(losses).mean()  # expect: TNS402
    """,
    "a penalty on detached weights trains nothing": """
        def train(model, x, y):
            penalty = torch.norm(model.decoder.weight.data, p=1)  # expect: TNS402
            (F.mse_loss(model(x), y) + 0.1 * penalty).backward()
        def by_state(x, y):
            net = nn.Linear(3, 3)
            penalty = net.state_dict()["weight"].norm()  # expect: TNS402
            kept = net.state_dict(keep_vars=True)["weight"].norm()
            (F.mse_loss(net(x), y) + penalty + kept).backward()
    """,
    "a scaler's step shows that the gradients are scaled": """
        def step(net, optimizer, scaler):
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # expect: TNS602
            scaler.step(optimizer)
        def either(net, optimizer, scaler):
            if scaler is None:
                torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
                optimizer.step()
            else:
                scaler.step(optimizer)
    """,
    "a target stays one for each sample through arithmetic": """
        net = nn.Linear(4, 2)
        def learn(states, actions, rewards, following):
            chosen = net(states).gather(1, actions.view(-1, 1))
            best = net(following).detach().max(1)[0]
            F.smooth_l1_loss(chosen, (rewards + 0.9 * best).unsqueeze(1)).backward()
            return F.smooth_l1_loss(chosen, rewards + 0.9 * best)  # expect: TNS502
    """,
    "a step's reward is one number": """
        def fit(env):
            critic, rewards = nn.Linear(4, 1), []
            for _ in range(32):
                state, reward, done, _ = env.step(0)
                rewards.append(reward)
            values = critic(torch.rand(len(rewards), 4))
            fits = F.mse_loss(values, torch.Tensor(rewards).unsqueeze(1))
            return fits, F.mse_loss(values, torch.Tensor(rewards))  # expect: TNS502
    """,
    "two indices need the batch axis": """
        def pooled(x):
            n, c, h, w = x.shape
            return F.adaptive_avg_pool2d(x, 1)
        def head(x):
            y = pooled(x).squeeze() / 2  # expect: TNS503
            return y[:, :4], pooled(x).squeeze()[..., :4]
    """,
    "a layer's input is not normalised in place": """
        class Norm(nn.Module):
            def forward(self, x):
                x /= x.pow(2).sum(1, keepdim=True).sqrt()  # expect: TNS405
                return x
        class Scale(nn.Module):
            def forward(self, x):
                x /= x.detach().norm()
                return x
    """,
    "data of unknown origin is contiguous": """
        def flat(rows):
            fits = torch.LongTensor(pad(rows)).view(-1)
            return torch.LongTensor(pad(rows)).t().view(-1)  # expect: TNS101
    """,
    "an unknown argument is as contiguous as one with no caller": """
        def outer(levels):
            for row in zip(*levels.values()):
                inner(dict(zip(levels, row))["scores"])
        def inner(scores):
            n, c, h, w = scores.shape
            return scores.permute(0, 2, 3, 1).view(n, -1)  # expect: TNS101
    """,
    "labels train nothing": """
        def direction_loss(pred, target):
            points = pred.detach()  # expect: TNS402
            return (points * target).sum()
        def distance_loss(pred, target):
            return (pred * target.detach()).sum()
    """,
    "NumPy's functions give new arrays": """
        def logit(p, out):
            np.clip(p, 0, 1, out=p)
            np.clip(p, 0, 1)  # expect: TNS206
            grid = np.zeros(3)
            grid.clip(0, 1)  # expect: TNS206
            np.append(grid, 1)  # expect: TNS206
            return p
    """,
    "a brightened picture wraps when it is stored": """
        import cv2
        image = cv2.imread("a.png")
        image[:, :, 0] = image[:, :, 0] * np.random.uniform(0.5, 1.0)
        image[:, :, 1] = np.clip(image[:, :, 1] * 1.5, 0, 255)
        image[:, :, 2] = image[:, :, 2] * np.random.uniform(0.5, 1.5)  # expect: TNS301
    """,
    "a list of any length is no tensor": """
        def rows(output):
            if isinstance(output, torch.Tensor):
                output = output.cpu().numpy()
            return np.array([box[0] for box in output])  # expect: TNS202
        def evaluate(prediction):
            return rows([x[x[:, 4] > 0.1] for x in prediction.cuda()])
    """,
    "a trial on the CPU hides nothing": """
        class Noisy(nn.Module):
            def forward(self, x):
                return x + torch.randn(x.size(0), 1)  # expect: TNS205
        if __name__ == "__main__":
            print(Noisy()(torch.rand(2, 3)).shape)
    """,
    "an axis is split by the size that it is a multiple of": """
        def queries(x, heads, width):
            b, t, _ = x.shape
            q, k, v = x.view(b, t, heads, 3 * width).transpose(1, 2).split(width, -1)
            fits = k.reshape(b * heads, t, width)
            return fits, q.view(b * heads, t, width)  # expect: TNS101
    """,
    "float64 wins where tensors are joined": """
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(8, 4)
            def forward(self, x):
                extra = torch.tensor(np.random.randn(4, 4), device=x.device)
                return self.fc(torch.cat([x, extra], 1))  # expect: TNS302
    """,
    "`math` takes a value out of torch": """
        import math
        class PeakLoss(nn.Module):
            def forward(self, pred, target):
                error = F.mse_loss(pred, target) + math.log10(pred.size(0))
                return error + 10 * math.log10(F.l1_loss(pred, target))  # expect: TNS402
    """,
    "a policy's log-probabilities had a gradient": """
        def policy_loss(memory, advantages):
            log_probs = torch.tensor(memory.log_probs)  # expect: TNS402
            return -(log_probs * advantages).mean()
        def clipped_loss(log_probs, memory, advantages):
            return -((log_probs - torch.tensor(memory.log_probs)).exp() * advantages).mean()
    """,
    "the items of a batch are tensors": """
        def moved(batch, tensors, models, device):
            for key in batch:
                batch[key].to(device)  # expect: TNS206
            for each in tensors:
                each.cuda()  # expect: TNS206
            for other in models:
                other.cuda()
    """,
    "only an array is transposed by three axes": """
        def flat(image):
            fits = torch.from_numpy(image.transpose(2, 0, 1).copy()).view(-1)
            return fits, torch.from_numpy(image.transpose(2, 0, 1)).view(-1)  # expect: TNS101
        def parts(path):
            data = load(path)
            pictures = data[0].transpose(0, 2, 3, 1)
            pictures *= 255
            return pictures, data[1][:, 0]
    """,
}


@pytest.mark.parametrize("code", CASES.values(), ids=CASES)
def test_the_fault_is_found_and_its_neighbour_is_not(code):
    assert_expected(code, DEFAULT_CODES)
