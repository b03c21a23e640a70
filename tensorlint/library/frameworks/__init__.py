"""The contracts of frameworks: what their functions give, and how they call the user's code."""

# Importing a module registers its models and its contract.
from tensorlint.library.frameworks import (  # noqa: F401
    accelerate,
    fabric,
    lightning,
    peft,
    pytest,
    tokenizers,
    transformers,
)
