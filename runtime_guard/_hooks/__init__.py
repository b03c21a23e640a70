"""How the guard gets into a run, and out of it again."""
