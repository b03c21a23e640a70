"""Scores the linter on public repositories: real bugs, lost safeguards and noise."""
