"""A family of one's own has a command line, and messages that name it."""

import dataclasses
import functools
import json
import sys
import types

import pytest
from ml_collections import config_dict

import caption_core
import sfa_jax
from caption_core.config import settings
from input_pipeline import UserError
from tests.photos.studio import command as run
from tests.support import tiny_settings


@pytest.fixture
def mine(tiny_dataset, monkeypatch):
    def defaults():
        config = sfa_jax.get_config()
        with config.unlocked():
            config.family, config.model.flavour = "mine", "plain"
            config.model.update(limit=config_dict.placeholder(int), sizes=(1, 2), rates=[1, 0.5])
        return config

    def recipe():
        config = defaults()
        config.update_from_flattened_dict(tiny_settings("sfa", tiny_dataset, rl__steps=0))
        return config

    monkeypatch.setattr(sys.modules["__main__"], "__spec__", types.SimpleNamespace(name="lab.mine"))
    family = dataclasses.replace(
        sfa_jax.FAMILY, name="mine", defaults=defaults, recipes={"tiny": recipe}
    )
    return functools.partial(run, functools.partial(caption_core.main, family))


def test_it_trains_and_exports_with_its_own_keys_and_recipes(mine, tmp_path, command):
    workdir, export = tmp_path / "run", tmp_path / "export"
    flags = [f"--config.model.{each}" for each in ("flavour=hot", "sizes=30,40", "rates=0.25,1")]
    assert "CIDEr" in mine("--config", "tiny", *flags, "--workdir", workdir)[0]
    stored = json.loads((workdir / "config.json").read_text())["config"]["model"]
    assert (stored["flavour"], stored["limit"]) == ("hot", None)
    assert (stored["sizes"], stored["rates"]) == ([30, 40], [0.25, 1.0])
    mine("export", "--workdir", workdir, "--out", export)
    card = (export / "README.md").read_text()
    refusal = command("sfa", "evaluate", "--workdir", workdir, status=2)
    for text in (card, refusal):
        assert "python -m lab.mine" in text
        assert "mine_jax" not in text


def test_its_messages_name_the_right_program(mine, sfa_run):
    assert "python -m lab.mine --config" in " ".join(mine("--help")[0].split())
    assert "a whole number" in mine("--config", "tiny", "--config.model.sizes=1,none", status=2)[1]
    assert "one of: tiny, " in mine("--config", "tiy", status=2)[1]
    assert "python -m sfa_jax.main" in mine("--config", "sfa_demo", status=2)[1]
    assert "python -m sfa_jax.main" in mine("evaluate", "--workdir", sfa_run, status=2)[1]


@pytest.mark.parametrize("default", [None, config_dict.placeholder(tuple)])
def test_a_flag_is_refused_where_its_default_gives_no_type(default):
    with pytest.raises(UserError, match="sizes has no type"):
        settings.assign_texts(config_dict.ConfigDict({"sizes": default}), [("sizes", "30,40")])
