"""Where a program's options come from: its command line, its files, and the libraries for both."""

from tensorlint.library.configuration import (  # noqa: F401
    command_line,
    files,
    hydra,
    lookups,
    mappings,
    omegaconf,
)
