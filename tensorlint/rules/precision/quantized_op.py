"""A float tensor enters a quantized module, or a quantized tensor an op with no kernel for it.

Both raise, and only once the model is converted: the float model and the prepared one run.

```python
q = torch.quantize_per_tensor(torch.rand(4), 0.1, 0, torch.quint8)
y = q + q  # expect: TNS605
```

Put a `QuantStub` before the first layer, do arithmetic with `FloatFunctional`, and dequantize
before any other op:

```python
q = torch.quantize_per_tensor(torch.rand(4), 0.1, 0, torch.quint8)
y = q.dequantize() + q.dequantize()
```

Limits: this is about the eager mode of `torch.ao.quantization`.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS605", "quantized-op", linter=False, guard=True)
