"""Running the IR: statements, expressions, conditions and loops."""
