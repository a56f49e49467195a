import json
import shutil

import pytest

from caption_core import score
from tests.conftest import skip_or_fail
from tests.scoring.corpus import coco_file, corpus, results_file


@pytest.fixture
def java():
    if not shutil.which("java"):
        skip_or_fail("the official tokenizer and METEOR need java")


@pytest.fixture
def write(tmp_path):
    def write_json(name, value):
        (tmp_path / name).write_text(json.dumps(value))
        return tmp_path / name

    return write_json


@pytest.fixture
def files(write):
    """The arguments that score a synthetic system."""
    references, (captions, _) = corpus()
    return [
        *("--references", write("references.json", coco_file(references))),
        *("--results", write("results.json", results_file(captions))),
    ]


@pytest.fixture
def run_score(capsys):
    """Runs the command. Returns what it printed, parsed if it is JSON, or else its error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            score.main(list(map(str, arguments)))
            found = 0
        except SystemExit as stop:
            found = stop.code
        output, errors = capsys.readouterr()
        assert found == status, errors
        if status:
            assert not output
            return errors
        return json.loads(output) if "--json" in arguments else output

    return run
