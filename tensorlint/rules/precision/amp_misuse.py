"""Mixed-precision training skips or misorders a step of loss scaling.

After `scaler.scale(loss).backward()` the gradients are thousands of times too large. Clipping them
before `unscale_` shrinks the update to nothing, and a plain `optimizer.step()` applies them as they
are. Also reported: float16 autocast training with no scaler, where small gradients vanish; float16
weights in an optimizer; and `BCELoss` under CUDA autocast, which raises.

```python
net, scaler = nn.Linear(4, 1), torch.amp.GradScaler()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
scaler.scale(net(torch.randn(8, 4)).sum()).backward()
nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # expect: TNS602
scaler.step(optimizer)
```

Unscale first:

```python
net, scaler = nn.Linear(4, 1), torch.amp.GradScaler()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
scaler.scale(net(torch.randn(8, 4)).sum()).backward()
scaler.unscale_(optimizer)
nn.utils.clip_grad_norm_(net.parameters(), 1.0)
scaler.step(optimizer)
```

Limits: scaling that a framework does out of sight is not followed, but for a clip before
`scaler.step` in a file that never unscales.
"""

from collections.abc import Iterator

from tensorlint import conventions, ir
from tensorlint.events import Applied, Backward, Called, encloses
from tensorlint.facts.dtypes import FLOAT16
from tensorlint.facts.tensor import Tensor
from tensorlint.mentions import dotted_name, file_names
from tensorlint.rules._core.report import Report, Step
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.lineage import ancestors, chain
from tensorlint.rules._queries.training import stepped

RULE = Rule("TNS602", "amp-misuse", guard=True)

_CLIPS = "torch.nn.utils.clip_grad_"


@RULE.on(Called)
def check_scaled_gradients(event: Called, review: Review) -> Iterator[Report]:
    is_clip, scaled_at = event.name.startswith(_CLIPS), event.state.scaled_at
    if scaled_at is not None and (is_clip or stepped(event)):
        step = Step(scaled_at, "the gradients are scaled here")
    elif is_clip and (later := _scaler_step_after(event, review)) is not None:
        step = Step(later.site, "a scaler steps here")
    else:
        return
    if is_clip:
        yield Report(
            event.site,
            "gradients are clipped while still scaled",
            "call `scaler.unscale_(optimizer)` first",
            trail=[step],
        )
    else:
        yield Report(
            event.site,
            "the optimizer steps on gradients that are still scaled",
            "call `scaler.step(optimizer)` instead",
            trail=[step],
        )


def _scaler_step_after(clip: Called, review: Review) -> Called | None:
    """Where `backward` is out of sight, the step shows that a scaler is in use."""
    if conventions.UNSCALES.fits_any(file_names(clip.site.source)):
        return None
    if any(isinstance(earlier, Backward) for earlier in review.before(clip)):
        return None
    for later in review.after(clip):
        if isinstance(later, Called) and later.site.caller is clip.site.caller:
            owner, _, method = dotted_name(getattr(later.site.node, "func", None)).rpartition(".")
            if method == "step" and conventions.SCALER.fits(owner):
                is_apart = not encloses(later.context.branch, clip.context.branch)
                return None if is_apart else later
    return None


@RULE.on(Backward)
def check_missing_scaler(event: Backward, review: Review) -> Iterator[Report]:
    if event.by_framework or not review.memo(_autocasts_without_scaler):
        return
    if (
        not isinstance(event.site.node, ir.Call)
        or event.site.node.args
        or event.site.source is not review.source
    ):
        return
    for value in ancestors(event.loss, lambda origin: origin.cut is None):
        made = review.event_of(value.origin) if value.origin else None
        if (
            made is not None
            and made.modes.autocast
            and made.modes.autocast_dtype is FLOAT16
            and made.modes.grad
        ):
            yield Report(
                event.site,
                "a float16 autocast loss is not scaled, so small gradients become 0",
                "use `torch.amp.GradScaler`, or autocast to bfloat16",
                trail=[Step(made.site, "this runs under float16 autocast")],
            )
            return


@RULE.on(Called)
def check_half_weights(event: Called, review: Review) -> Iterator[Report]:
    if not event.name.startswith("torch.optim.") or event.name.count(".") != 2:
        return
    for weights in values_in(event.arguments.get(0, "params") or event.result):
        if isinstance(weights, Tensor) and weights.dtype is FLOAT16 and weights.grad is not False:
            made = chain(weights, lambda other: other.dtype is FLOAT16)[0].origin
            cast = made.site if made is not None and made.op == "cast" else None
            yield Report(
                cast if cast is not None and cast.source is review.source else event.site,
                "the optimizer gets float16 weights, which lose small updates and cannot be scaled",
                "keep the weights in float32 and use autocast",
                label=repr(weights),
                trail=[Step(event.site, "the optimizer is made here")],
            )
            return


@RULE.on(Applied, "binary_cross_entropy")
def check_bce(event: Applied, review: Review) -> Iterator[Report]:
    tensor = event.args.get("input")
    is_on_cpu = isinstance(tensor, Tensor) and tensor.device is not None and tensor.device.is_cpu
    if event.modes.autocast and event.modes.autocast_device == "cuda" and not is_on_cpu:
        message = "binary cross-entropy on probabilities raises under CUDA autocast"
        yield Report(event.site, message, "drop the sigmoid and use `BCEWithLogitsLoss`", True)


def _autocasts_without_scaler(review: Review) -> bool:
    names = file_names(review.source)
    return "autocast" in names and not conventions.SCALES_LOSS.fits_any(names)
