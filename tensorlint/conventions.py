"""Every guess from a name. Names that torch or Python fix, such as `forward`, are not guesses.

A name is split into words at underscores, capitals and digits, and only whole words match:
`load_checkpoint` is no `check`, and `target` no `arg`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    return tuple(map(str.lower, _WORD.findall(name)))


class Convention:
    """Phrases, of one word or several joined by `_`, and where in a name they must stand."""

    def __init__(
        self,
        phrases: str,
        place: Literal["anywhere", "first", "last", "whole"] = "anywhere",
        *,
        unless: Convention | None = None,
    ) -> None:
        self.phrases = tuple(phrases.split())
        self._place = place
        self._unless = unless
        self._known: dict[str, bool] = {}
        self._split = frozenset(map(words, self.phrases))
        self._lengths = frozenset(map(len, self._split))

    def fits(self, name: str) -> bool:
        if name not in self._known:
            is_excepted = self._unless is not None and self._unless.fits(name)
            self._known[name] = not is_excepted and self._stands_in(words(name))
        return self._known[name]

    def fits_any(self, names: Iterable[str]) -> bool:
        return any(map(self.fits, names))

    def _stands_in(self, name: tuple[str, ...]) -> bool:
        if self._place in ("last", "whole") and name and name[-1].isdecimal():
            name = name[:-1]  # `model2`
        if self._place == "whole":
            return name in self._split
        for length in self._lengths:
            last = len(name) - length
            starts = {"first": (0,), "last": (max(last, 0),)}.get(self._place, range(last + 1))
            if any(name[start : start + length] in self._split for start in starts):
                return True
        return False


# What an unknown value is.

ACTION = Convention(  # `build_model` is a function that makes one
    "get load build create make init save setup set prepare unwrap wrap is train eval export "
    "convert test run check register update configure",
    "first",
)
MODEL = Convention("model net network net_g net_d net_e net_f net_c", "last", unless=ACTION)
MODULE_CLASS = Convention("module", "last", unless=Convention("data_module", "last"))
PROCESSOR = Convention(  # the class of what prepares a model's input, on the CPU
    "processor tokenizer collator",
    "last",
    unless=Convention("attn attention logits post"),
)
OPTIMIZER = Convention(
    "opt opts optim optims optimizer optimizers optimiser",
    unless=Convention("lr sched scheduler schedulers"),
)
SCALER = Convention("scaler")
COUNT = Convention(  # one integer, where torch would take a whole shape too; for hints alone
    "dim ndim channels chans features planes width embd heads classes len length d_model "
    "hidden_size embed_size embedding_size vocab_size batch_size",
    "last",
)
LOSS = Convention("loss losses criterion")
HOLDS_LOSSES = Convention("loss losses loss_list loss_terms log_probs", "last")
CRITERION = Convention("criterion loss_fn loss_func loss_fct loss_function lossfn", "last")
LOSS_FUNCTION = Convention(
    " ".join(("loss", "losses", *CRITERION.phrases)),
    "last",
    unless=Convention(
        "plot log print save show draw write update add record init build create make extract "
        "collect track load read"
    ),
)
COMPUTES_LOSS = Convention(
    "loss losses criterion",
    unless=Convention(
        "plot log print save show draw write update add record init build create make get set "
        "reset test val valid validation eval evaluate estimate weight weights scale name names "
        "curve history meter reduce gather average avg format parse select check backward "
        "extract collect track load read"
    ),
)
TAKES_INPUTS = Convention(  # a module's method that is given a batch, already on its device
    "forward call training_step validation_step test_step predict_step", "whole"
)
ENDS_EPOCH = Convention("epoch_end", "last")  # it gets what the steps kept, often on the CPU
PREPARES_SAMPLES = Convention("preprocess preprocessing collate")  # a loader calls it, on the CPU
TRAINING_STEP = Convention("training_step train_step", "whole")
PREDICTION = Convention(
    "pred preds prediction predictions predicted logit logits output outputs out score scores prob "
    "probs probabilities hat recon reconstruction fake generated estimate",
    unless=Convention("teacher target old ref reference mask masks gt true"),
)
TARGET = Convention(
    "target targets label labels true truth gt real mask masks batch data weight weights"
)
LABELLED = Convention(
    "target targets label labels gt y_true batch advantages returns rewards", "whole"
)  # it needs no grad
GROUND_TRUTH = Convention("gt truth", unless=PREDICTION)
STEP_INPUT = Convention("x y inputs images imgs", "whole")  # of a step: it needs no grad either
TENSOR = Convention("image images img imgs label labels mask masks tensor ids", "last")
TENSORS = Convention("tensors images imgs labels masks", "last")
KEY = Convention("k key", "whole")
DISCRETE = Convention(  # among several results, it holds integers or truth values
    "action actions index indices idx idxs id ids label labels length lengths lens count counts "
    "correct acc accs accuracy accuracies",
    "last",
)
SEVERAL = Convention(  # never a single number
    "classes labels targets ids indices lengths weights rewards returns anchors boxes points",
    "last",
    unless=Convention("n num number max min total"),
)
ONE_NUMBER = Convention("reward done", "whole")  # of one step of an environment
WEIGHT = Convention("weight bias", "whole")
COLLECTION = Convention("list lists tuple dict", "last")
BATCH = Convention("batch sample inputs", "last")
LOADER = Convention(
    "loader loaders dataloader dataloaders dloader trainloader testloader valloader dl"
)
HOLDS_SAMPLES = Convention(" ".join((*LOADER.phrases, "dataset")), "last")
ON_HOST = Convention("cpu host numpy np")  # of a parameter, or of what a function gives
DEVICE = Convention("device dev gpu", "whole")
NAMES_DEVICE = Convention("device dev gpu cuda rank")  # among the arguments of `to`
SOME_DEVICE = Convention("device devices")
SOME_GPU = Convention("cuda gpu gpus ngpu mps xpu npu accel accelerator")
DTYPE = Convention("dtype")
SOME_TYPE = Convention("type dtype")
AXIS = Convention("dim dims axis axes")
REGISTRY = Convention("registry", "last")  # the class of a table that decorators fill
REGISTERS = Convention("register", "first")
ENTERS_REGISTRY = Convention("register registry registered")  # anywhere in a decorator
SETTINGS = Convention(  # `args.device` names a device to use; `x.device` is wherever `x` is
    "arg args kwargs opt opts option options conf config configs configuration cfg cfgs param "
    "params parameters hp hps hparams flags accelerator trainer self"
)
_NOT_A_TENSOR = Convention(  # among the parameters of `forward`
    "n num len lens length lengths size sizes shape dim dims idx index step steps epoch device "
    "dtype scale temperature config cfg args mode training height width is use return ctx "
    "resolution"
)
BEST = Convention("best")  # what the best epoch left
MASK = Convention("mask masks binary flag flags")  # holds only 0 and 1
LABELS = Convention("label labels")  # holds a few small numbers
HUE = Convention("hue")  # an angle, which wraps on purpose
IGNORED_LABEL = Convention("ignore ignored")

NUMERIC_LIBRARIES = frozenset(  # as they are usually imported
    {"torch", "th", "nn", "F", "np", "numpy", "cv2", "Image", "DataLoader", "pd"}
)

PICTURE_LIBRARIES = frozenset({"PIL", "cv2"})
HOST_LIBRARIES = PICTURE_LIBRARIES | {"numpy"}
DATA_SET_CLASS = Convention("dataset", "last")  # among a class's library bases

_READS_SAMPLES = frozenset({"Dataset", "IterableDataset", "PIL", "cv2", "librosa", "matplotlib"})
_ABOUT_DATA = Convention(  # of a file, or its folder
    "data dataset datasets dataloader loader loaders transform transforms augment augmentor "
    "augmentation augmentations preprocess preprocessing processing collate collator convert "
    "sampler samplers feature_extraction"
)
_DATA_FOLDER = Convention("data dataset datasets", "whole")

# What a recorded run may keep.

OPTIONS = Convention("args opt opts options conf config cfg hparams hp hps flags", "last")
LENGTH = Convention(  # of a batch, a sequence or a picture's side, which other runs may change
    "batch_size batchsize bs bsz b t seq_len seqlen seq_length sequence_length len length maxlen "
    "window window_size block_size context context_size ctx bptt horizon lookback timesteps "
    "time_steps n_steps num_steps frames tokens points npoint num_point chunk_size patch_size "
    "img_size image_size crop_size resolution",
    "last",
)
MODEL_INPUT = Convention(  # keys that libraries pass to each other with `**`
    "input_ids attention_mask token_type_ids position_ids labels pixel_values input_values "
    "input_features logits loss last_hidden_state pooler_output hidden_states",
    "last",
)

# What a function does.

ONLY_LOOKS = Convention(  # it changes nothing that it is given
    "log logs logger logging print pprint summary watch save savez info debug warn warning write "
    "dump dumps format assert add_scalar add_scalars add_graph add_image add_images add_histogram"
)
CONVERTS = Convention(  # its result may have left the GPU, the graph or torch
    "cpu numpy np host item tolist list detach data no_grad to gather pil image im postprocess "
    "post_process predict decode"
)
CHECKPOINTS = Convention(  # it computes the same, and saves memory
    "checkpoint checkpoint_seq checkpoint_sequential gradient_checkpointing_func", "whole"
)
FREEZES = Convention("freeze unfreeze")
SWITCHES_MODES = Convention(  # as a decorator
    "grad grads nograd inference autocast amp eval evaluating fp16 fp32 custom_fwd custom_bwd"
)
MAY_SWITCH_MODES = Convention(  # as a context manager
    "grad grads nograd gradient gradients infer inference cast autocast amp ctx context "
    "nullcontext mode eval evaluating evaluation precision stack manager"
)
KEEPS_RESULT = Convention(  # as a decorator
    "register registry registered torch jit script compile wraps lru override overload final time "
    "timer timeit log profile doc docs docstring docstrings deprecate deprecated rank master main "
    "pytest fixture beartype typechecked jaxtyped"
)
EXPECTS_ERRORS = Convention("raises raises_regex raises_regexp suppress", "last")
DEMANDS_ERROR = Convention(  # of the code in its block, or of the function that it is given
    "raises throws fails xfail expected_failure expect_error expect_exception expect_failure"
)
CLEARS_GRADIENTS = Convention(
    "zero_grad zero_grads zero_gradients zerograd reset_grad reset_grads reset_gradients "
    "clear_grad clear_grads clear_gradients"
)
KEEPS_GRADIENTS = Convention("state_dict unscale save log clip param_groups")
DIFFERENTIATES = Convention(
    "backward autograd grad grads jacobian hessian", unless=Convention("no_grad requires_grad")
)
ACCUMULATES = Convention("accum accumulate accumulation accumulated update_freq")
TRAINS = Convention(
    "backward optim optimizer optimiser fit trainer autograd grad", unless=Convention("no_grad")
)
TAKES_STEPS = Convention("backward step train training fit")
SETS_MODE = Convention("eval evaluate evaluating mode freeze inference train")
KEEPS_MODE = Convention("clip state_dict save log print watch parameters zero_grad step")
EVALUATES = Convention(  # of a function, or of the data that it gives a model
    "eval evaluate evaluation val valid validate validation test testing testloader valloader "
    "dev holdout held_out predict inference infer accuracy",
    unless=Convention("train training"),
)
SAMPLES = Convention(  # it wants dropout, or fresh batch statistics, at all times
    "mc mcd mcdropout monte_carlo bayes bayesian uncertainty stochastic prenet pre_net always "
    "tent adapt"
)
WRAPS = Convention(
    "hash hashed hashing checksum crc seed lcg rng prime primes pack unpack wrap "
    "hashes fnv murmur prng xorshift packed nibble nibbles bucket buckets"
)
STAYS_FIXED = Convention(  # a module that the loss runs through, and that is not meant to train
    "frozen fixed teacher target ema random reservoir perceptual vgg blur filter sobel true "
    "critic discriminator disc judge surrogate simulator"
)
UNSCALES = Convention("unscale get_scale")
SCALES = Convention("scale")
SCALES_LOSS = Convention("scaler scale_loss loss_scale scaled_loss grad_scale unscale")
EVALUATION = Convention(
    " ".join(
        f"{before}{verb}{after}"
        for before in ("", "run_")
        for verb in ("evaluate", "validate", "eval", "valid", "val", "test")
        for after in ("", "_epoch", "_one_epoch", "_loop", "_model")
    ),
    "whole",
)
INFERENCE = Convention(
    "evaluate evaluation eval validate validation valid val test predict prediction predictions "
    "infer inference classify accuracy score"
)
SAMPLES_DROPOUT = Convention("mc mcd monte_carlo uncertainty stochastic bayesian thompson")
COMPENSATES = Convention("kahan compensation compensated compensate remainder residual carry")
RUN_FOR_EFFECT = Convention(  # it runs ops to see whether, or how fast, they work
    "test tests bench benchmark warm warmup profile profiling time timing sync synchronize check "
    "probe support supports supported is_valid",
    unless=Convention("test_step test_epoch", "first"),
)
EXPORTS = Convention("trace export onnx jit torchscript")  # it runs a model on a made-up input
RUNS_PROGRAM = Convention("main train training fit run evaluate validate", "first")
INITIALISES = Convention("init reset", "first")  # its callers switch grad mode off
DISTRIBUTES = Convention("prepare")  # a framework's, which shards loaders too
SPLITS_DATA = Convention("shard shards sharded partition partitioner by_node webdataset streaming")
PROCESS_RANK = Convention("rank world_size")
TAKES_PART = Convention(
    "data dataset datasets subset chunk split", unless=Convention("data_parallel data_loader")
)
ASSERTS = Convention("assert", "first")

# What a condition asks.

ASKS_NOTHING = Convention("use is has with no do get len isinstance torch np", "whole")  # by itself
WANTS_GPU = Convention(
    "cuda gpu use_cuda usecuda use_gpu usegpu with_cuda on_gpu cuda_enabled cuda_available", "whole"
)
LISTS_GPUS = Convention(  # or counts them
    "gpu_ids gpus gpu_list ngpu n_gpu n_gpus num_gpu num_gpus", "whole"
)
NUMBERS_GPU = Convention("gpu gpu_id gpuid gpu_index gpu_device cuda_device", "whole")  # -1: none
WANTS_CPU = Convention("no_cuda disable_cuda use_cpu cpu_only", "whole")
ASKS_DEVICE = Convention("cuda gpu gpus ngpu cpu mps accel accelerator device devices")
ASKS_FORMAT = Convention(  # whether data came as, or is wanted as, tensors, arrays or pictures
    "output_type input_type return_type return_tensors is_np is_numpy is_array is_ndarray was_numpy"
)
ASKS_MODE = Convention("training train eval inference is_grad_enabled requires_grad phase")
ASKS_TRAINING = Convention("training train", "last")
ASKS_DTYPE = Convention("dtype is_floating_point is_complex autocast")
ASKS_RANK = Convention("ndim ndimension dim", "whole")
ASKS_SHAPE = Convention("ndim ndimension shape dim size numel get_shape get_ndim", "whole")
HOLDS_SIZES = Convention("shape shapes sizes", "last")
_TYPES_OF_DATA = Convention(
    "tensor ts torch array arr ndarray np numpy pil list tuple seq sequence dict scalar number str"
)
ASKS_CHECKPOINTING = Convention("checkpoint checkpoints checkpointing")
_RELEASE = Convention("version versions ver legacy type_checking")
_LIBRARY = Convention("torch pytorch pt vision torchvision")
_ORDERING = Convention("gt ge lt le greater less least older newer")
ASKS_FEATURE = Convention("has have support supports supported available")


def is_type_test(function: str) -> bool:
    return words(function)[:1] == ("is",) and _TYPES_OF_DATA.fits(function)


def is_setting(parameter: str) -> bool:
    """Whether a parameter of `forward` is a size or an option, not a tensor."""
    is_size = len(parameter) == 1 and (parameter.isupper() or parameter in "hwki")
    return is_size or _NOT_A_TENSOR.fits(parameter)


def asks_release(name: str) -> bool:
    """`torch_version`, `TORCH_GE_1_9` or `is_pt2`."""
    is_compared = _ORDERING.fits(name) or any(word.isdecimal() for word in words(name))
    return _RELEASE.fits(name) or (_LIBRARY.fits(name) and is_compared)


def is_about_data(path: str) -> bool:
    folder, file = os.path.split(os.path.splitext(path)[0])
    return _ABOUT_DATA.fits_any((os.path.basename(folder), file))


def is_in_data_folder(path: str) -> bool:
    return _DATA_FOLDER.fits_any(path.split(os.sep)[-3:-1])


def prepares_data(path: str, names: frozenset[str]) -> bool:
    """Whether a file works on samples, before they leave the CPU. `names` are those it uses."""
    return is_about_data(path) or is_test_file(path) or not _READS_SAMPLES.isdisjoint(names)


def is_among_tests(path: str, beside: str) -> bool:
    """A test, or a file in a folder of tests that `beside` is not in."""
    folders = os.path.relpath(os.path.dirname(path), os.path.dirname(beside)).split(os.sep)
    return is_test_file(path) or not {"test", "tests", "testing"}.isdisjoint(folders)


def is_test_name(name: str) -> bool:
    """As pytest collects functions."""
    return name.startswith("test")


def is_test_file(path: str) -> bool:
    """As pytest names them. A plain `test.py` evaluates a model."""
    name = words(os.path.splitext(os.path.basename(path))[0])
    return name in (("conftest",), ("tests",)) or (len(name) > 1 and "test" in (name[0], name[-1]))
