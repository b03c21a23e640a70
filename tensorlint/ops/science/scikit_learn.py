"""scikit-learn: metrics and estimators convert their data, and transformers give float64."""

from __future__ import annotations

from tensorlint.facts import shapes, sizes
from tensorlint.facts.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorlint.facts.evidence import Basis
from tensorlint.facts.join import element_of
from tensorlint.facts.shapes import CONTIGUOUS, Shape
from tensorlint.facts.sizes import Size
from tensorlint.facts.tensor import Assumed, Kind, Tensor, latent_tensor
from tensorlint.facts.values import FALSE, Const, Dict, Handle, Seq, Unknown, Value, tuple_of
from tensorlint.ops.call import Call, as_size
from tensorlint.ops.facets import views
from tensorlint.ops.model import Op
from tensorlint.ops.numpy import _types
from tensorlint.ops.numpy._arrays import array, as_array, is_kind, operand, usually_of
from tensorlint.ops.numpy._rows import (
    ANY_ARGUMENTS,
    Rule,
    gives,
    gives_handle,
    gives_tuple,
    require_convertible,
    row,
    under,
    unknown,
    values_of,
)
from tensorlint.ops.pandas._frames import some_rows

# One type for each family of classes that treat their data alike.
_ESTIMATOR = "sklearn.base.BaseEstimator"
_SCALER = "sklearn.preprocessing.StandardScaler"
_REDUCER = "sklearn.decomposition.PCA"
_EXPANDER = "sklearn.preprocessing.PolynomialFeatures"
_ENCODER = "sklearn.preprocessing.OneHotEncoder"
_LABELS = "sklearn.preprocessing.LabelEncoder"
_SPLITTER = "sklearn.model_selection.KFold"
_BUNCH = "sklearn.utils.Bunch"

# The number of samples, of features, and the type of the targets.
_DATASETS = {
    "load_iris": (150, 4, INT64),
    "load_wine": (178, 13, INT64),
    "load_breast_cancer": (569, 30, INT64),
    "load_diabetes": (442, 10, FLOAT64),
    "load_digits": (None, 64, INT64),
    "fetch_california_housing": (None, 8, FLOAT64),
}


def _field(call: Call, name: str) -> Value:
    owner = call.args["self"]
    found = owner.fields.get(name) if isinstance(owner, Handle) else None
    return found or Unknown("not set by the constructor")


def _floated(value: Value, shape: Shape | None) -> Tensor:
    """Arrays of floats keep their type. Anything else becomes float64, even a float32 tensor."""
    source = as_array(value)
    if source.dtype is None:
        return usually_of(FLOAT64, shape)
    if not source.dtype.is_float or source.dtype is FLOAT64:
        return array(FLOAT64, shape, assumed=source.assumed)
    is_kept = source.dtype is FLOAT32 and isinstance(value, Tensor) and value.kind is not Kind.TORCH
    return array(FLOAT32 if is_kept else None, shape, assumed=source.assumed)


def _table(source: Tensor, width: Size | None = None) -> Shape:
    rows = shapes.size_at(source.shape, 0) or sizes.fresh()
    return (rows, width or shapes.size_at(source.shape, 1) or sizes.fresh())


def _scale(call: Call) -> Value:
    value, source = call.args["X"], operand(call, "X")
    result = _floated(value, _table(source) if "self" in call.args else source.shape)
    if source.dtype is FLOAT32 and (is_kind(value, Kind.TORCH) or isinstance(value, Seq)):
        result.dtype = FLOAT64
    return result


def _new_features(call: Call) -> Value:
    source, count = operand(call, "X"), _field(call, "n_components")
    is_fixed = isinstance(count, Const) and type(count.value) is int
    result = _floated(call.args["X"], _table(source, as_size(count) if is_fixed else sizes.fresh()))
    if result.dtype is FLOAT32 and not call.name.endswith("fit_transform"):
        result.dtype = None  # it depends on the data that was fitted
    return result


def _encoder(call: Call) -> Value:
    is_dense = call.name.endswith("OrdinalEncoder") or False in (
        call.flag("sparse_output"),
        call.flag("sparse"),
    )
    dtype = FLOAT64 if call.is_none("dtype") else _types.named(call.args["dtype"])
    return Handle(_ENCODER, {"dense": Const(is_dense), "dtype": dtype or FALSE})


def _encode(call: Call) -> Value:
    dense, dtype = _field(call, "dense"), _types.named(_field(call, "dtype"))
    if isinstance(dense, Const) and dense.value:
        return array(dtype, _table(operand(call, "X"), sizes.fresh()))
    return Handle("scipy.sparse.csr_matrix", {"dtype": dtype} if dtype else None)


def _rows_of(value: Value, count: Size) -> Value:
    if isinstance(value, Seq):
        return Seq("list", None, element_of(value), count)
    if not isinstance(value, Tensor):
        return Unknown("part of an unknown")
    if value.kind is Kind.PANDAS:
        return some_rows(value)
    exposed = shapes.expose(value.shape, None, (0,))
    shape = (count, *exposed[0][1:]) if exposed else shapes.unknown()
    strides = CONTIGUOUS if value.strides is CONTIGUOUS else None
    return views.partial(views.copy(value, shape, strides))


def _partition(parts: int) -> Rule:
    def rule(call: Call) -> Value:
        require_convertible((call.args["stratify"],), call)
        given = call.args["arrays"]
        if not isinstance(given, Seq) or not given.items:
            return unknown(call)
        # All results of a row share its gradient, so tensors that differ in it cannot be followed.
        if len({item.grad for item in given.items if isinstance(item, Tensor)} - {None}) > 1:
            return unknown(call)
        counts = shapes.of_rank(parts)
        results = tuple(_rows_of(item, count) for item in given.items for count in counts)
        return results[0] if len(results) == 1 else Seq("list", results)

    return rule


def _samples(count: Size, features: Size, target: DType) -> tuple[Tensor, Tensor]:
    return array(FLOAT64, (count, features)), array(target, (count,))


def _dataset(name: str) -> tuple[Tensor, Tensor]:
    count, features, target = _DATASETS[name]
    return _samples(count or sizes.fresh(), features, target)


def _load(call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    if call.flag("as_frame") is not False or call.flag("return_X_y") is None:
        return unknown(call)
    if call.flag("return_X_y"):
        return tuple_of(*_dataset(name))
    return Handle(_BUNCH, {"loader": Const(name)})


def _member(call: Call) -> Value:
    loader = _field(call, "loader")
    key = call.text("index") or call.name.rpartition(".")[2]
    if not isinstance(loader, Const) or key not in ("data", "target"):
        return unknown(call)
    return _dataset(str(loader.value))[key == "target"]


def _generate(features: int, target: DType) -> Rule:
    def rule(call: Call) -> Value:
        keywords = call.args["keywords"]
        named = keywords.entries if isinstance(keywords, Dict) else {}
        if named.keys() & {"coef", "return_centers", "return_X_y", "n_targets"}:
            return unknown(call)
        count = call.integer("n_samples") or sizes.fresh()
        width = features if call.is_none("n_features") else call.size("n_features")
        if "centers" in named and not isinstance(named["centers"], Const):
            width = sizes.fresh()
        return tuple_of(*_samples(count, width, target))

    return rule


def _metric(result: Rule) -> Rule:
    def rule(call: Call) -> Value:
        given = call.args["args"]
        require_convertible((given, *values_of(call.args["keywords"])), call)
        compared = (given.items or ())[:2] if isinstance(given, Seq) else ()
        require_convertible(filter(None, map(_part_of_batch, compared)), call)
        return result(call)

    return rule


def _part_of_batch(value: Value) -> Tensor | None:
    """Labels that a framework has moved with their batch were collated into a tensor."""
    if not isinstance(value, Unknown) or value.presumed.device is None:
        return None
    why = value.presumed.device.assumed
    return latent_tensor(value) if why and why.basis is Basis.FRAMEWORK else None


def _pairwise(call: Call) -> Value:
    is_double = _floated(call.args["X"], None).dtype is FLOAT64 and operand(call, "X").dtype
    return array(FLOAT64 if is_double else None, shapes.of_rank(2))


def _folds(call: Call) -> Value:
    return Seq("iterator", None, tuple_of(*(gives(INT64, 1)(call) for _ in ("train", "test"))))


def _sklearn(**modules: str) -> tuple[str, ...]:
    return tuple(n for module, words in modules.items() for n in under(f"sklearn.{module}", words))


_DATA = "self, X=None, y=None, *rest"
_TRANSFORMS = "transform fit_transform"
_FAMILIES = (_SCALER, _REDUCER, _EXPANDER, _ENCODER, _LABELS)
_GENERATED = f"n_samples=100, n_features=None, {ANY_ARGUMENTS}"

OPS = (
    row(_sklearn(metrics="*"), ANY_ARGUMENTS, _metric(unknown), key="metric"),
    row(_sklearn(metrics="confusion_matrix"), ANY_ARGUMENTS, _metric(gives(None, 2))),
    row(_sklearn(metrics="make_scorer get_scorer ConfusionMatrixDisplay"), ANY_ARGUMENTS, unknown),
    row(
        _sklearn(metrics="roc_curve precision_recall_curve"),
        ANY_ARGUMENTS,
        _metric(gives_tuple(gives(FLOAT64, 1), gives(FLOAT64, 1), gives(None, 1))),
    ),
    row(
        _sklearn(
            metrics="pairwise_distances euclidean_distances pairwise.cosine_similarity "
            "pairwise.cosine_distances pairwise.euclidean_distances pairwise.rbf_kernel"
        ),
        "X, Y=None, *rest",
        _pairwise,
        converts="X Y",
    ),
    row(
        _sklearn(
            preprocessing="StandardScaler MinMaxScaler RobustScaler MaxAbsScaler "
            "PowerTransformer QuantileTransformer"
        ),
        ANY_ARGUMENTS,
        gives_handle(_SCALER),
    ),
    row(
        _sklearn(preprocessing="PolynomialFeatures Normalizer", impute="SimpleImputer KNNImputer"),
        ANY_ARGUMENTS,
        gives_handle(_EXPANDER),
    ),
    row(
        _sklearn(decomposition="PCA KernelPCA IncrementalPCA TruncatedSVD FastICA NMF"),
        "n_components=None",
        lambda call: Handle(_REDUCER, {"n_components": call.args["n_components"]}),
    ),
    row(
        _sklearn(preprocessing="OneHotEncoder OrdinalEncoder"),
        "*, sparse_output=True, sparse=True, dtype=None",
        _encoder,
    ),
    row(_sklearn(preprocessing="LabelEncoder"), "", gives_handle(_LABELS)),
    row(
        _sklearn(
            cluster="KMeans MiniBatchKMeans DBSCAN AgglomerativeClustering SpectralClustering",
            linear_model="LinearRegression LogisticRegression LogisticRegressionCV Ridge Lasso "
            "ElasticNet SGDClassifier SGDRegressor RidgeClassifier",
            ensemble="RandomForestClassifier RandomForestRegressor GradientBoostingClassifier "
            "GradientBoostingRegressor IsolationForest",
            tree="DecisionTreeClassifier DecisionTreeRegressor",
            svm="SVC SVR LinearSVC OneClassSVM",
            neighbors="KNeighborsClassifier KNeighborsRegressor NearestNeighbors KernelDensity",
            manifold="TSNE Isomap MDS",
            mixture="GaussianMixture",
            naive_bayes="GaussianNB",
            neural_network="MLPClassifier MLPRegressor",
            discriminant_analysis="LinearDiscriminantAnalysis",
        ),
        ANY_ARGUMENTS,
        gives_handle(_ESTIMATOR),
        key="estimator",
    ),
    row(
        [name for family in _FAMILIES for name in under(family, "fit partial_fit")],
        _DATA,
        lambda call: call.args["self"] if isinstance(call.args["self"], Handle) else unknown(call),
        converts="X",
    ),
    row(under(_ESTIMATOR, "fit partial_fit"), _DATA, gives_handle(_ESTIMATOR), converts="X y"),
    row(
        under(_ESTIMATOR, f"{_TRANSFORMS} predict fit_predict predict_proba decision_function"),
        _DATA,
        gives(None),
        converts="X",
    ),
    row(under(_ESTIMATOR, "score score_samples kneighbors"), _DATA, unknown, converts="X"),
    row(under(_SCALER, f"{_TRANSFORMS} inverse_transform"), _DATA, _scale, converts="X"),
    row(_sklearn(preprocessing="scale minmax_scale normalize"), "X, *rest", _scale, converts="X"),
    row(
        under(_SCALER, "mean_ scale_ var_"), "self", lambda c: usually_of(FLOAT64), is_property=True
    ),
    row(
        (*under(_REDUCER, _TRANSFORMS), *under(_EXPANDER, _TRANSFORMS)),
        _DATA,
        _new_features,
        converts="X",
    ),
    row(under(_ENCODER, _TRANSFORMS), _DATA, _encode, converts="X", settles=Assumed.DTYPE),
    row(under(_LABELS, _TRANSFORMS), _DATA, gives(INT64, 1), converts="X", settles=Assumed.DTYPE),
    *(
        Op(names, "*arrays, stratify=None", result=_partition(parts), settles=Assumed.DTYPE)
        for names, parts in (
            (_sklearn(model_selection="train_test_split"), 2),
            (_sklearn(utils="shuffle resample"), 1),
        )
    ),
    row(
        _sklearn(model_selection="KFold StratifiedKFold GroupKFold ShuffleSplit TimeSeriesSplit"),
        ANY_ARGUMENTS,
        gives_handle(_SPLITTER),
    ),
    row(under(_SPLITTER, "split"), _DATA, _folds, reads=()),
    row(
        _sklearn(
            utils="compute_class_weight class_weight.compute_class_weight "
            "class_weight.compute_sample_weight"
        ),
        ANY_ARGUMENTS,
        gives(FLOAT64, 1),
    ),
    row(_sklearn(datasets=" ".join(_DATASETS)), "*, return_X_y=False, as_frame=False", _load),
    row(under(_BUNCH, "data target"), "self", _member, is_property=True),
    row(under(_BUNCH, "__getitem__"), "self, index", _member),
    row(_sklearn(datasets="make_classification"), _GENERATED, _generate(20, INT64)),
    row(_sklearn(datasets="make_regression"), _GENERATED, _generate(100, FLOAT64)),
    row(_sklearn(datasets="make_blobs make_moons make_circles"), _GENERATED, _generate(2, INT64)),
)
