"""The calls that the proofs know, by their last name. The tests hold these lists to real torch."""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Functions and methods that change no argument. These give a tensor with memory of its own ...
COMPUTING = _names(
    """
    abs add all amax amin any argmax argmin argsort bincount bmm cat cdist ceil clamp clip clone
    concat concatenate cos cumprod cumsum div dot empty_like eq exp floor full_like gather ge gt
    index_select isfinite isinf isnan le log log10 log1p log2 log_softmax logsumexp lt masked_fill
    masked_select matmul mean mm mul ne neg new_full new_ones new_zeros norm ones_like pow prod
    rand_like randn_like reciprocal relu repeat repeat_interleave roll round rsqrt sigmoid sign sin
    softmax sqrt square stack std sub sum tanh tril triu var zeros_like
    """
)
# ... these a tensor that may share an argument's ...
SHARING = _names(
    """
    as_tensor bfloat16 bool byte contiguous cpu cuda detach diagonal double einsum expand expand_as
    flatten flip float from_numpy half int long movedim narrow permute ravel reshape reshape_as
    select short squeeze swapaxes t tile to transpose type_as unflatten unfold unsqueeze view
    view_as
    """
)
# ... and these may give something else, which likewise does not or does.
MEASURING = _names(
    """
    allclose array_equal astype backward corrcoef data_ptr dim equal histogram is_contiguous isclose
    item max median min nonzero numel percentile quantile save savetxt size stride tensor tolist
    topk unique vstack where
    """
)
CONVERTING = _names("array asarray chunk numpy split unbind")

FACTORIES = _names(
    "arange empty eye full linspace ones rand randint randn randperm tensor zeros",
)
METADATA = _names("device dtype is_cuda ndim requires_grad shape")
VIEW_ATTRIBUTES = _names("H T data imag mH mT real")

# With these and the standard library alone, whatever has a `.numpy()` is a torch tensor.
WITHOUT_OTHER_TENSORS = _names(
    "PIL cv2 einops matplotlib numpy pandas scipy sklearn torch torchaudio torchvision tqdm"
)

READING_BUILTINS = _names("bool float format int isinstance len print repr str type")
PASSING_BUILTINS = _names("enumerate list reversed tuple zip")
READING_PACKAGES = ("matplotlib.pyplot.", "sklearn.metrics.", "torch.testing.", "numpy.testing.")

# Layers, and functions of `torch.nn.functional`, are spelled here without case or underscores.
# The place of `inplace` among the arguments of the layer:
INPLACE_POSITION = {
    **dict.fromkeys(_names("hardsigmoid hardswish mish relu relu6 selu silu"), 0),
    **dict.fromkeys(_names("celu elu leakyrelu alphadropout featurealphadropout"), 1),
    **dict.fromkeys(_names("dropout dropout1d dropout2d dropout3d"), 1),
    **dict.fromkeys(_names("hardtanh threshold"), 2),
}
# They give a tensor with memory of its own ...
COMPUTING_LAYERS = _names(
    """
    adaptiveavgpool1d adaptiveavgpool2d avgpool1d avgpool2d batchnorm1d batchnorm2d batchnorm3d
    bceloss bcewithlogitsloss binarycrossentropy binarycrossentropywithlogits conv1d conv2d conv3d
    convtranspose1d convtranspose2d cosinesimilarity crossentropy crossentropyloss elu gelu
    groupnorm l1loss layernorm leakyrelu linear logsoftmax mseloss nllloss normalize relu relu6
    scaleddotproductattention sigmoid silu softmax softplus tanh
    """
)
# ... or one that may be their input.
SHARING_LAYERS = (
    _names("flatten identity interpolate pad").union(INPLACE_POSITION) - COMPUTING_LAYERS
)
