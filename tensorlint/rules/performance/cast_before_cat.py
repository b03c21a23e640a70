"""Each piece is converted on its own, and then they are joined.

That is one kernel or transfer, and one temporary, for every piece, where one would do for all.

```python
pieces = [torch.randn(4) for _ in range(100)]
joined = torch.cat([piece.double() for piece in pieces])  # expect: TNS903
```

Convert the result:

```python
pieces = [torch.randn(4) for _ in range(100)]
joined = torch.cat(pieces).double()
```

Limits: pieces that are known to differ in dtype, or that may be on different GPUs, are left alone.
"""

from collections.abc import Iterator

from tensorlint.events import Applied
from tensorlint.facts.values import Seq
from tensorlint.rules._core.report import Report
from tensorlint.rules._core.review import Review, values_in
from tensorlint.rules._core.rule import Rule
from tensorlint.rules._queries.trails import spelling
from tensorlint.rules.performance._casts import conversion, maker

RULE = Rule("TNS903", "cast-before-cat", opt_in=True)


@RULE.on(Applied, "cat", "stack")
def check(event: Applied, review: Review) -> Iterator[Report]:
    pieces, node = event.arguments.get(0, "tensors"), event.site.node
    if (
        not isinstance(pieces, Seq)
        or pieces.length in (0, 1)
        or not event.name.startswith("torch.")
    ):
        return
    given = values_in(pieces)
    casts = [cast for piece in given if (cast := conversion(maker(piece, review))) is not None]
    if not casts or len(casts) < len(given) or len({cast.target for cast in casts}) > 1:
        return
    if not all(node.start < cast.call.start < node.end for cast in casts):
        return
    if casts[0].changes == "device":
        # Gathering from several GPUs needs the moves.
        are_alike = all(cast.input.device and cast.input.device.is_cpu for cast in casts)
    else:
        are_alike = len({cast.input.dtype for cast in casts}) == 1
    if are_alike:
        yield Report(
            event.site,
            f"each piece is converted to {casts[0].target} before {spelling(event.site)}",
            "join the pieces first, and convert the result once",
        )
