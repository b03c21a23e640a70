"""`backward` runs through a graph that an earlier `backward` has freed.

The usual cause is a tensor that outlives its step with its graph: a hidden state that is carried
to the next batch, or a value that is computed from weights once and used in every step.

```python
rnn, state = nn.GRU(4, 8), None
for chunk in torch.randn(100, 5, 2, 4):
    out, state = rnn(chunk, state)
    out.sum().backward()  # expect: TNS406
```

Detach what is carried over, or compute it anew in each step:

```python
rnn, state = nn.GRU(4, 8), None
for chunk in torch.randn(100, 5, 2, 4):
    out, state = rnn(chunk, state)
    out.sum().backward()
    state = state.detach()
```

Limits: `retain_graph=True` is taken at its word. Ops that keep nothing, such as `+` and `cat`,
survive a second `backward`, and are left alone.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS406", "graph-reused", linter=False, guard=True)
