"""Finds PyTorch tensor bugs without running the code.

PYTEST_DONT_REWRITE: under `tensorlint run -m pytest` it is imported before pytest could.
"""

__version__ = "0.1.0"
