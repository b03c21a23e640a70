"""`--record`: noting what crosses the borders of the project's code, for the linter to use.

The project's modules are compiled with calls of `probes` around the expressions where a value may
come in. Each process appends what it sees to a spool, and `saving` merges that into the record.
"""
