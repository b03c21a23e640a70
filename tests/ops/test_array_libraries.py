"""Short programs that use pandas, imaging and scientific libraries, held to the real ones."""

import importlib
import pkgutil
import warnings
from collections import Counter

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from PIL import Image

from tensorlint.facts.evidence import PROVED
from tensorlint.facts.failure import Failure, Fault
from tensorlint.facts.tensor import Assumed
from tensorlint.facts.values import Const, External, Unknown
from tensorlint.ops import tables
from tensorlint.ops.model import Op
from tests.ops import conformance, expressions
from tests.ops.test_numpy_rows import SPOILERS, tensor_facts

matplotlib.use("agg")

MODULES = {
    "np": "numpy",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "distance": "scipy.spatial.distance",
    **{name: name for name in ("cv2", "skimage", "imageio")},
    **{name: f"PIL.{name}" for name in ("Image", "ImageOps", "ImageEnhance")},
    **{name: f"scipy.{name}" for name in ("signal", "ndimage", "stats", "special", "optimize")},
    **{name: f"sklearn.{name}" for name in ("metrics", "datasets", "cluster", "decomposition")},
    **{name: f"sklearn.{name}" for name in ("preprocessing", "model_selection", "utils")},
}
OPTIONAL = (
    "soundfile",
    "nibabel",
    "seaborn",
    "skimage",
    "imageio",
    "decord",
    "mediapy",
    "moviepy",
    "skvideo",
)
LIBRARIES = ("numpy", "pandas", "PIL", "scipy")
# Types that stand for objects with no public name, and members that only a series has.
STAND_INS = (
    "PIL.ImageEnhance.Enhancer",
    "sklearn.base",
    *("scipy.misc.", "scipy.ndimage.imread"),  # removed, but old projects use them
    "sklearn.utils.Bunch",
    "pandas.DataFrame.",
)
ON_INSTANCES = ("matplotlib.axes.Axes.", "sklearn.preprocessing.", "sklearn.decomposition.PCA.")

# What the tables must know of each program's result. `~` marks a dtype that is only assumed.
FACTS = {
    "np.random.default_rng(0).random((2, 3), dtype=np.float32)": "ndarray float32[2, 3]",
    "np.random.default_rng(0).integers(0, 9, 4)": "ndarray int64[4]",
    "np.random.default_rng(0).integers(9)": "ndarray int64[]",
    "np.random.default_rng(0).choice(m, 2)": "ndarray float64[2, 3]",
    "np.random.RandomState(0).randn(2, 5)": "ndarray float64[2, 5]",
    "np.array([m[0, 0], m.mean()])": "ndarray float64[2]",
    "np.float32(m)": "ndarray float32[12, 3]",
    "single * np.sqrt(2)": "ndarray float64[12, 3]",
    "single * 0.5": "ndarray float32[12, 3]",
    "picture / 255": "ndarray float64[6, 8, 3]",
    "picture * 2 - 1": "ndarray uint8[6, 8, 3]",
    "np.array(opaque)": "ndarray ?[...]",
    "np.array(opaque) / 255": "~ndarray float64[...]",
    "(np.array(opaque) / 255).astype('float32')": "ndarray float32[...]",
    "np.arange(opaque_count) * 0.5": "~ndarray float64[?]",
    "np.loadtxt(csv, delimiter=',', skiprows=1)": "ndarray float64[...]",
    "pd.read_csv(csv).values": "~ndarray float64[?, ?]",
    "pd.read_csv(csv).drop(columns=['label']).to_numpy()": "~ndarray float64[?, ?]",
    "pd.read_csv(csv).dropna().iloc[:, :-1].values": "~ndarray float64[?, ?]",
    "pd.read_csv(csv).iloc[0, 1:].values": "~ndarray float64[?]",
    "pd.read_csv(csv)[['a', 'b']].values": "~ndarray float64[?, 2]",
    "pd.read_csv(csv)['label'].values": "ndarray ?[?]",
    "pd.read_csv(csv)[['label']].values": "ndarray ?[?, 1]",
    "pd.read_csv(csv).iloc[:, -1].values": "ndarray ?[?]",
    "pd.read_csv(csv).iloc[:, -1:].values": "ndarray ?[?, ?]",
    "pd.read_csv(csv).loc[:, 'label'].values": "ndarray ?[?]",
    "pd.read_csv(csv).astype('float32').values": "ndarray float32[?, ?]",
    "pd.read_csv(csv).to_numpy(dtype=np.float32)": "ndarray float32[?, ?]",
    "pd.read_csv(csv, dtype=np.float32)['a'].values": "ndarray float32[?]",
    "f = pd.read_csv(csv); f.div(f.sum()).mul(2).sub(1).values": "~ndarray float64[?, ?]",
    "f = pd.read_csv(csv); ((f - f.mean()) / f.std()).values": "~ndarray float64[?, ?]",
    "pd.DataFrame(single, columns=['a', 'b', 'c'])['a'].values": "ndarray float32[?]",
    "pd.DataFrame({'a': v, 'y': labels})['y'].values": "ndarray int64[?]",
    "pd.DataFrame({'a': v, 'y': labels}).a.values": "ndarray float64[?]",
    "pd.DataFrame({'a': v, 'y': labels}).drop('a', axis=1).values": "ndarray int64[?, ?]",
    "f = pd.DataFrame({'a': v}); f['a'] = f['a'].astype('f4'); f.values": "ndarray float32[?, ?]",
    "f = pd.DataFrame(m); f[f[0] > 0].values": "ndarray float64[?, ?]",
    "pd.concat([pd.Series(v), pd.Series(v)]).iloc[0]": "ndarray float64[]",
    "np.log(pd.Series(v))": "pandas float64[?]",
    "np.array(Image.open(png))": "~ndarray uint8[?, ?, ...]",
    "np.array(Image.open(png).convert('RGB').resize((4, 2)))": "ndarray uint8[2, 4, 3]",
    "np.asarray(Image.new('L', (5, 3)).crop((1, 0, 3, 3)))": "ndarray uint8[3, 2]",
    "ImageOps.mirror(Image.fromarray(picture).rotate(30))": "image uint8[6, 8, 3]",
    "ImageEnhance.Color(Image.fromarray(picture)).enhance(2)": "image uint8[6, 8, 3]",
    "Image.fromarray(m)": "image float32[12, 3]",
    "cv2.imread(png)": "ndarray uint8[?, ?, 3]",
    "cv2.imread(png, cv2.IMREAD_GRAYSCALE)": "ndarray uint8[?, ?]",
    "cv2.imread(png, cv2.IMREAD_UNCHANGED)": "ndarray ?[?, ?, ...]",
    "cv2.cvtColor(picture[::-1], cv2.COLOR_BGR2GRAY)": "ndarray uint8[6, 8]",
    "cv2.resize(picture, (4, 2))": "ndarray uint8[2, 4, 3]",
    "cv2.resize(picture[..., :1], (4, 2))": "ndarray uint8[2, 4]",
    "cv2.resize(picture, (0, 0), fx=2, fy=2)": "ndarray uint8[?, ?, 3]",
    "cv2.Sobel(picture, cv2.CV_64F, 1, 0)": "ndarray float64[6, 8, 3]",
    "cv2.threshold(cv2.flip(picture, 1), 9, 255, 0)[1]": "ndarray uint8[6, 8, 3]",
    "cv2.merge(cv2.split(cv2.absdiff(picture, picture)))": "ndarray uint8[6, 8, 3]",
    "cv2.circle(np.zeros((4, 4), np.uint8), (1, 1), 1, 255)": "ndarray uint8[4, 4]",
    "cv2.Canny(picture, 1, 2)": "ndarray uint8[6, 8]",
    "plt.imread(png)": "ndarray float32[?, ?, ...]",
    "imageio.v2.imread(png)": "~ndarray uint8[?, ?, ...]",
    "skimage.transform.resize(picture, (4, 2))": "ndarray float64[4, 2, 3]",
    "skimage.color.rgb2gray(picture)": "ndarray float64[6, 8]",
    "preprocessing.StandardScaler().fit_transform(single)": "ndarray float32[12, 3]",
    "preprocessing.MinMaxScaler().fit(m).transform(tensor)": "ndarray float64[12, 3]",
    "preprocessing.StandardScaler().fit_transform(opaque)": "~ndarray float64[?, ?]",
    "preprocessing.LabelEncoder().fit_transform(opaque_labels)": "ndarray int64[?]",
    "preprocessing.OneHotEncoder().fit_transform(m).toarray()": "ndarray float64[?, ?]",
    "decomposition.PCA(2).fit_transform(m)": "ndarray float64[12, 2]",
    "model_selection.train_test_split(single, labels)[1]": "ndarray float32[?, 3]",
    "model_selection.train_test_split(pd.read_csv(csv), labels)[2]": "ndarray int64[?]",
    "model_selection.train_test_split(tensor)[0]": "float32[?, 3] on cpu",
    "utils.compute_class_weight('balanced', classes=np.arange(2), y=labels)": "ndarray float64[?]",
    "datasets.load_iris().data": "ndarray float64[150, 4]",
    "datasets.load_wine()['data']": "ndarray float64[178, 13]",
    "datasets.load_diabetes(return_X_y=True)[1]": "ndarray float64[442]",
    "datasets.load_breast_cancer(return_X_y=True)[0]": "ndarray float64[569, 30]",
    "datasets.load_digits().data": "ndarray float64[?, 64]",
    "datasets.make_classification(30)[0]": "ndarray float64[30, 20]",
    "datasets.make_regression(30, 4)[1]": "ndarray float64[30]",
    "datasets.make_moons(30, noise=0.1)[0]": "ndarray float64[30, 2]",
    "signal.lfilter([1, -0.9], [1], single)": "ndarray float64[12, 3]",
    "signal.sosfilt(signal.butter(2, 0.3, output='sos'), single)": "ndarray float64[12, 3]",
    "ndimage.gaussian_filter(picture, 1)": "ndarray uint8[6, 8, 3]",
    "ndimage.distance_transform_edt(picture)": "ndarray float64[6, 8, 3]",
    "distance.cdist(single, single)": "ndarray float64[12, 12]",
    "special.expit(tensor)": "float32[12, 3] on cpu",
}

FLIPPED = {
    "picture[:, :, ::-1].transpose(2, 0, 1)[None]": True,
    "np.asarray(np.flip(np.array(opaque), 0))": True,
    "np.array(opaque)[:, ::-1].T": True,
    "np.rot90(np.array(Image.open(png)))": True,
    "cv2.imread(png)[..., ::-1].astype(np.uint8, copy=False)": True,
    "np.flip(np.array(opaque), (0, 1))": True,
    "np.argsort(v)[::-1][:3]": True,
    "signal.filtfilt([1, 1], [1, 0.5], v)": True,
    "picture[::-1][::-1]": False,
    "picture[::-1][0]": False,
    "picture[::-1] / 1": False,
    "picture[::-1].astype(np.uint8)": False,
    "np.array(picture[::-1])": False,
    "np.ascontiguousarray(np.fliplr(picture))": False,
    "np.stack([picture[::-1]])": False,
    "picture[::-1][[0, 1]]": False,
    "v[::-1].ravel()": False,
    "cv2.resize(picture[::-1], (2, 2))": False,
    "Image.fromarray(picture[::-1])": False,
}

# s, t and u are tensors with no axes, one and two.
CONVERSIONS = (
    "np.mean([s, s])",
    "np.array([[s, 1.0]])",
    "np.float32(s)",
    "np.savez(out, a=t)",
    "np.random.default_rng(0).normal(t)",
    "a = np.zeros((2, 12)); a[0] = t; a",
    "np.squeeze(u)",
    "pd.DataFrame(u)",
    "pd.DataFrame({'a': t})",
    "pd.DataFrame({'a': [s, s]})",
    "pd.Series([s, s])",
    "f = pd.DataFrame({'a': v}); f['b'] = t; f",
    "plt.plot([s, s], label='loss')",
    "plt.plot(v, label=s)",
    "plt.title(s)",
    "plt.subplots(1, 2)[1][0].imshow(u)",
    "plt.figure().add_subplot().scatter(t, t)",
    "plt.gca().hist(x=t)",
    "sns.heatmap(u)",
    "metrics.roc_auc_score(labels, t)",
    "metrics.mean_squared_error(y_true=[s], y_pred=[s])",
    "metrics.pairwise.cosine_similarity(u)",
    "cluster.KMeans(2, n_init=1).fit(u)",
    "preprocessing.StandardScaler().fit(m).transform(u)",
    "model_selection.train_test_split(u)",
    "stats.pearsonr(t, v)",
    "optimize.linear_sum_assignment(u)",
)


@pytest.fixture(autouse=True)
def tidy():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    table, picture = numbers.random((12, 3)), numbers.integers(0, 256, (6, 8, 3), dtype=np.uint8)
    (folder / "a.csv").write_text("a,b,label\n" + "0.5,1.5,1\n2.5,0.1,0\n" * 6)
    Image.fromarray(picture).save(folder / "a.png")
    return {
        "m": table,
        "v": table[:, 0].copy(),
        "single": table.astype(np.float32),
        "tensor": torch.tensor(table, dtype=torch.float32),
        "labels": np.arange(12) % 2,
        "picture": picture,
        "opaque": table,
        "opaque_count": 3,
        "opaque_labels": ["a", "b"],
        "csv": str(folder / "a.csv"),
        "png": str(folder / "a.png"),
        "out": str(folder / "out"),
    }


def run_both(program, values):
    used = {alias: name for alias, name in MODULES.items() if f"{alias}." in program}
    real = {
        alias: pytest.importorskip(name) if name in OPTIONAL else importlib.import_module(name)
        for alias, name in used.items()
    }
    facts = {alias: External(name) for alias, name in used.items()}
    for name, value in values.items():
        facts[name] = Unknown("hidden") if name.startswith("opaque") else tensor_facts(value)
    try:
        outcome = expressions.run_real(program, {**real, **values})
    except (TypeError, RuntimeError) as error:
        outcome = error
    return expressions.run_tables(program, facts), outcome


@pytest.mark.parametrize("program", FACTS)
def test_facts_are_known_and_true(program, data):
    claim, real = run_both(program, data)
    assert "~" * bool(claim.assumed & Assumed.DTYPE) + repr(claim) == FACTS[program]
    claim.assumed = PROVED  # these are the usual cases, so the assumptions must hold too
    conformance.assert_agrees(claim, real)


@pytest.mark.parametrize("program", FLIPPED)
def test_flips_last_until_a_copy(program, data):
    claim, real = run_both(program, data)
    assert claim.flipped == FLIPPED[program] == (min(np.asarray(real).strides) < 0)


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("program", CONVERSIONS)
def test_conversion_fails_where_it_really_does(program, spoiler, data):
    shapes = {"s": (), "t": (12,), "u": (12, 3)}
    tensors = {name: SPOILERS[spoiler](torch.rand(shape)) for name, shape in shapes.items()}
    claim, real = run_both(program, {**data, **tensors})
    assert isinstance(claim, Failure) == isinstance(real, Exception), real
    assert not isinstance(claim, Failure) or claim.fault is Fault.NUMPY


def test_a_numpy_scalar_leaves_an_unknown_operand_unknown():
    names = {"np": External("numpy"), "perhaps_tensor": Unknown("hidden")}
    assert isinstance(expressions.run_tables("np.sqrt(2) * perhaps_tensor", names), Unknown)


def ops_of(library):
    return list({row: None for row in tables.rows_of(library).values() if isinstance(row, Op)})


@pytest.mark.parametrize("library", LIBRARIES[1:])
def test_rows_survive_junk(library):
    for op in ops_of(library):
        conformance.check_junk(op)


@pytest.mark.parametrize("library", LIBRARIES)
def test_no_row_hides_another(library):
    names = Counter(name for op in ops_of(library) for name in op.names)
    assert [name for name, count in names.items() if count > 1] == []


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except AttributeError:
        return name.startswith(ON_INSTANCES) and name.count(".") > 2
    return True


@pytest.mark.parametrize("library", LIBRARIES[1:])
def test_names_and_constants_are_real(library):
    rows = tables.rows_of(library)
    names = [n for n in rows if not n.startswith((*OPTIONAL, *STAND_INS)) and not n.endswith("*")]
    assert [name for name in names if not exists(name)] == []
    for name in names:
        if isinstance(rows[name], Const):
            assert rows[name].value == pkgutil.resolve_name(name)
