"""TNS203 is for parameters and the outputs of models; a setting brings back the other values."""

import pytest

from tensorlint.diagnostics import UsageError
from tensorlint.rules.catalogue import all_rules
from tensorlint.settings import settings_for
from tests.analysis.support import IMPORTS, findings_of

AT_RISK = [
    "def f(t: torch.Tensor):\n    return t.numpy()",
    "def f(t):\n    return t.permute(1, 0).numpy()",
    "def f(t: torch.Tensor):\n    return [row.numpy() for row in t]",
    "def f(t):\n    return [t.unsqueeze(0)[i].numpy() for i in range(len(t))]",
    "def f(model):\n    with torch.no_grad():\n        return model(unseen()).numpy()",
]
OF_UNKNOWN_ORIGIN = [
    "def f(data):\n    for i, (x, y) in enumerate(data):\n        print(y.long().numpy())",
    "def f(loader):\n    return next(iter(loader))[0].permute(1, 0).numpy()",
    "def f(array, transform):\n    return transform(torch.tensor(array)).clamp(0, 1).numpy()",
    "class A:\n    def f(self):\n        return torch.cat(self.seen).numpy()",
    "def each(f, unbound): ...\ndef g():\n    def f(t):\n        t.long().numpy()\n    each(f)",
]


def codes_under(tmp_path, table):
    (tmp_path / "pyproject.toml").write_text(f"[tool.tensorlint]\n{table}\n")
    return settings_for(str(tmp_path)).enabled_codes(all_rules(), str(tmp_path / "a.py"))


def found(code, codes):
    return [finding.code for finding in findings_of(IMPORTS + code, codes=codes)]


@pytest.mark.parametrize("code", AT_RISK)
def test_parameters_and_outputs_are_reported(code, tmp_path):
    assert found(code, codes_under(tmp_path, "")) == ["TNS203"]


@pytest.mark.parametrize("code", OF_UNKNOWN_ORIGIN)
def test_other_values_need_the_setting(code, tmp_path):
    assert found(code, codes_under(tmp_path, 'select = ["TNS203"]')) == []
    assert found(code, codes_under(tmp_path, "check-every-numpy = true")) == ["TNS203"]
    ignoring = 'check-every-numpy = true\nignore = ["TNS203"]'
    assert found(code, codes_under(tmp_path, ignoring)) == []


def test_the_setting_is_true_or_false(tmp_path):
    with pytest.raises(UsageError, match="`check-every-numpy` must be true or false"):
        codes_under(tmp_path, 'check-every-numpy = "yes"')
