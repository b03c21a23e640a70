"""`tensorlint server`: the protocol in one process, and the analysis in another."""
