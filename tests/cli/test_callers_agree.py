"""On projects whose bug only a caller shows, every way of checking gives the labelled findings."""

import shutil
from pathlib import Path

import pytest

from tensorlint.engine.cache import FOLDER
from tests.analysis.support import labels_of
from tests.cli.support import REPOSITORY, python


@pytest.fixture(autouse=True)
def projects(empty_folder):
    for folder in (REPOSITORY / "fixtures/callers").glob("*.*"):
        shutil.copytree(folder, folder.name)


def test_whole_project_single_files_flake8_the_cache_and_jobs_agree(check):
    files = sorted(map(str, Path().glob("*/*.py")))
    whole = check("--no-cache").json
    assert [(row["filename"], row["line"], row["name"]) for row in whole] == [
        (name, line, rule)
        for name in files
        for line, (rule, _) in labels_of(Path(name).read_text()).items()
    ]

    def one_by_one(*flags):
        found = {name: check(name, *flags).json for name in reversed(files)}
        return [row for name in files for row in found[name]]

    assert one_by_one("--no-cache") == one_by_one() == check().json == whole
    for flags in (["--no-cache"], []):
        shutil.rmtree(FOLDER, ignore_errors=True)
        assert python("-m", "tensorlint", "--output-format=json", "-j3", *flags).json == whole
    assert one_by_one() == whole

    shutil.rmtree(FOLDER)
    places = [f"{row['filename']} {row['line']} {row['column']} {row['code']}" for row in whole]
    for jobs in (2, 1):  # cold, then warm
        layout = "--format=%(path)s %(row)d %(col)d %(code)s"
        result = python("-m", "flake8", "--isolated", "--select=TNS", f"-j{jobs}", layout, *files)
        assert result.out.splitlines() == places


def test_half_precision_needs_the_file_that_shows_it(check):
    Path("precision_project_uses_half.bad/serve.py").unlink()
    assert check("precision_project_uses_half.bad").json == []
