"""Checks of a training loop as a whole. `events` hands each of them what happens in it."""
