import re
from importlib.metadata import version

import pytest

from tests.support import finish, start_python


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-m", "tcic_jax.main", "--config", "tcic_demo"], 2),
        (["-m", "input_pipeline.train_relations", "--annotations", ".", "--out", "never"], 2),
        (["-c", "from sfa_jax import SFA"], 1),
    ],
)
def test_a_flax_that_does_not_fit_its_jax_gets_one_line(tmp_path, arguments, status):
    (tmp_path / "flax").mkdir()
    (tmp_path / "flax/__init__.py").write_text("from os import a_name_that_jax_removed")
    _, errors = finish(start_python(*arguments, PYTHONPATH=tmp_path), status)
    line = errors.splitlines()[-1]
    assert f"JAX {version('jax')} and Flax {version('flax')} do not import together" in line
    assert re.search(r'pip install --upgrade "flax[<>]\S+" "jax[<>]\S+"$', line)
    assert status == 1 or errors == line + "\n"
