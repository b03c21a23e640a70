"""The parts of torch and Python that hold state or call back into user code."""

# Importing a module registers its models.
from tensorlint.library import (  # noqa: F401
    autograd,
    builtins,
    configuration,
    containers,
    data,
    frameworks,
    module_containers,
    modules,
    quantization,
    quantized_tensors,
    stdlib,
    switches,
    tensor_state,
    training,
    type_tests,
)
