import gc


def pytest_collection_finish():
    """torch and thousands of tests live to the end: the collector need not go over them again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)  # the analyser allocates fast, and the command pauses it altogether
