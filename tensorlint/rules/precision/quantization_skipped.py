"""A step of quantization has no effect, so the model stays float or gets useless scales.

`prepare`, `convert` and `quantize_dynamic` return a copy unless `inplace=True`. A model that sees
no data between `prepare` and `convert` gets a scale of 1 everywhere. A model with no `qconfig`, or
with no layer of the kinds asked for, stays as it was.

```python
model = nn.Sequential(nn.Linear(4, 4))
torch.ao.quantization.quantize_dynamic(model, {nn.Linear})  # expect: TNS606
```

Keep the result, and calibrate the copy that is converted:

```python
model = nn.Sequential(nn.Linear(4, 4))
model = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
```

Limits: a model that is converted only to load a quantized `state_dict` needs no calibration.
"""

from tensorlint.rules._core.rule import Rule

RULE = Rule("TNS606", "quantization-skipped", linter=False, guard=True)
