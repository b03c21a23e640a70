"""CUDA refuses something that the CPU accepts, and no other rule covers it.

Only a rehearsal reports this (`tensorlint run --rehearse`): an op with no CUDA kernel, an op with
no deterministic one after `torch.use_deterministic_algorithms(True)`, pinning a GPU tensor, CUDA in
a forked worker, and a GPU that the machine does not have.

```python
counts, edges = torch.histogram(scores.cuda(), bins=10)  # there is only a CPU kernel

loader = DataLoader(TensorDataset(features.cuda()), pin_memory=True)  # only CPU memory is pinned
```

A rehearsal has one GPU, or one for each rank. If the script names `cuda:1`, pass `--gpus 2`.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS208", "refused-by-cuda", linter=False, guard=True)
