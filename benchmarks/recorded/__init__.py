"""One-line mistakes in runnable public projects, checked with and without recorded facts."""
