"""Every verb, on synthetic photos and a tiny random SmolVLM."""

import functools
import json
import re
import shutil
import types

import numpy as np
import pytest

import caption_core
import tcic_jax
import vlm_jax
from caption_core.captioner import load
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError, prepare
from input_pipeline.data.assets import read_export
from tests.encoders.tiny import write_siglip
from tests.photos import studio
from tests.support import finish, read_log, start_python
from tests.vlm.tiny import write_smolvlm

SETTINGS = {"xe.steps": 60, "xe.learning_rate": 0.02, "rl.steps": 2, "eval_every": 30}
SETTINGS |= {"model.prompt": "A wall?", "rl.samples": 2, "decode.beam_size": 2}
FLAGS = [f"--config.{key}={value}" for key, value in SETTINGS.items()]


@pytest.fixture(scope="module")
def world(tmp_path_factory, family):
    """Walls of three colours, and a run that was fitted to them."""
    folder = tmp_path_factory.mktemp("vlm")
    names = [f"{number:02}.png" for number in range(45)]
    studio.write_photos(folder / "photos", names)
    captions = [f"A {[*studio.COLOURS][n % 3]} wall." for n in range(len(names))]
    rows = map(",".join, zip(names, captions, strict=True))
    (folder / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    command = functools.partial(studio.command, functools.partial(caption_core.main, family))
    data = ["--photos", folder / "photos", "--captions", folder / "captions.csv"]
    _, said = command("fit", *data, "--workdir", folder / "run", *FLAGS)
    photos = [folder / "photos" / name for name in names]
    return types.SimpleNamespace(**locals(), run=folder / "run")


def test_fit_speaks_of_nothing_that_only_the_other_families_have(world):
    assert "regions" in world.said
    assert not re.search("SFA|SigLIP|concepts|unknown|--min-count", world.said)


def test_a_fitted_model_is_used_shared_and_compared_as_any_other(world, base, tmp_path):
    command, photos, export = world.command, world.photos[:6], tmp_path / "export"
    rows = vlm_jax.load(world.run).describe(photos)
    assert [row["caption"] for row in rows] == world.captions[:6]
    assert all(row["familiar"] is not None for row in rows)
    assert any("reward" in record for record in read_log(world.run))
    checkpoint = Checkpoints(RunFolder(world.run)).latest()
    assert all("adapter" in name or name == "count" for name in checkpoint.optimizer)

    command("export", "--workdir", world.run, "--out", export)
    assert read_export(export).weights.keys() == checkpoint.weights.keys()
    assert all("adapter" in name for name in checkpoint.weights)
    encoder = json.loads((export / "schema.json").read_text())["sources"]["features"]["encoder"]
    assert encoder["sha256"] in (export / "README.md").read_text()
    vlm_jax.base._OPENED.clear()
    assert "--encoder" in command("caption", "--workdir", export, photos[0], status=2)[1]
    other = write_smolvlm(tmp_path / "other", tied=True)
    with pytest.raises(UserError, match="its files differ"):
        vlm_jax.load(export, encoder=str(other))
    copy = vlm_jax.load(export, encoder=str(shutil.copytree(base, tmp_path / "copy")))
    assert copy.caption(photos) == world.captions[:6]
    (best, log_probability), *_ = copy.hypotheses(photos[:1], count=2)[0]
    assert copy.log_probability(photos[:1], [best]) == pytest.approx([log_probability], abs=0.05)
    assert "red" not in copy.caption(photos[:1], banned_words=["red"])[0].lower().split()

    (found, *_) = vlm_jax.explain(world.run, new_photos=photos[0])._contents.runs[0].findings.images
    assert "".join(found.reading.spellings) == "Aredwall."
    assert found.reading.attention[0].weights.sum(axis=1) == pytest.approx(1, abs=1e-3)

    # The untrained model as a run, and TCIC on the features of another encoder.
    data = f"--config.data.path={world.run / 'data'}"
    command("--config", "vlm_untrained", data, "--workdir", tmp_path / "plain")
    config = tcic_jax.get_config("tcic_demo")
    config.data.path, config.xe.steps, config.rl.steps = "", 1, 0
    with pytest.MonkeyPatch.context() as patch:
        studio.use_mean_colours(patch)
        tcic_jax.fit(*world.data[1::2], tmp_path / "tcic", config=config)
    compared, _ = command("compare", tmp_path / "plain", tmp_path / "tcic", world.run, "--json")
    families = [row["runs"][0]["family"] for row in json.loads(compared)["rows"]]
    assert families == ["vlm", "tcic", "vlm"]
    command("evaluate", "--data", world.run / "data", "--out", tmp_path / "plain.json")
    stored = tmp_path / "plain/eval/val_results.json"
    assert json.loads((tmp_path / "plain.json").read_text()) == json.loads(stored.read_text())


def test_a_run_that_was_stopped_ends_as_one_that_was_not_also_under_pmap(world, tmp_path):
    def trained(name, callbacks=()):
        config = vlm_jax.get_config("vlm_small")
        config.update(parallelism="pmap", log_every=1, checkpoint_every=1)
        config.data.path, config.model.prompt = str(world.run / "data"), "A wall?"
        config.xe.steps, config.rl.steps, config.decode.beam_size = 2, 3, 1
        config.rl.reward.length = 1.0  # so young a model's CIDEr is 0, which would move no weight
        vlm_jax.train(config, tmp_path / name, callbacks=callbacks)
        return Checkpoints(RunFolder(tmp_path / name)).latest().weights

    def stop(record):
        if (record["stage"], record["step"]) == ("rl", 2):
            raise RuntimeError("stopped")

    with pytest.raises(RuntimeError, match="stopped"):
        trained("stopped", [stop])
    np.testing.assert_equal(trained("stopped"), trained("whole"))
    assert all(record.get("gradient_norm", 1) > 0 for record in read_log(tmp_path / "whole"))


def test_with_no_run_it_captions_as_published_and_the_others_ask_for_one(world):
    output, errors = world.command("caption", world.photos[0])
    assert output.startswith(f"{world.photos[0]}: ")
    assert all("limit" in line for line in errors.splitlines())  # random weights write on and on
    assert "a larger --max-words" in errors
    assert "has no dataset of its own" in world.command("explain", status=2)[1]
    assert "untrained" in str(vlm_jax.explain(new_photos=world.photos[0]))
    with pytest.raises(UserError, match="no weights from rl"):
        vlm_jax.load(stage="rl")
    with pytest.raises(UserError, match="no weights until it is trained"):
        tcic_jax.load()


def test_a_prompt_with_facts_and_a_length_need_no_training(world, tmp_path):
    (tmp_path / "facts.csv").write_text("image,Brand\n00.png,Acme\n")
    asked = ["--prompt", "A {brand} wall?", "--max-words", 2, "--lead", "zqx,", world.photos[0]]
    assert "names {brand}" in world.command("caption", *asked, status=2)[1]
    output, _ = world.command("caption", *asked, "--facts-file", tmp_path / "facts.csv", "--json")
    row, untrained = json.loads(output), vlm_jax.load(encoder=str(world.family.encoder))
    (plain,) = untrained.caption(world.photos[:1], prompt="A Acme wall?", max_words=2)
    assert (row["caption"], row["facts"]) == (f"zqx, {plain}", {"brand": "Acme"})
    assert len(plain.split()) <= 2


@pytest.mark.parametrize(
    ("given", "lead_in"),
    [
        ({}, "This is a photo of"),
        ({"prompt": "Was ist das?"}, ""),
        ({"lead_in": "Das ist", "prompt": "Was ist das?"}, "Das ist"),
    ],
)
def test_ones_own_prompt_drops_our_lead_in(world, tmp_path, given, lead_in):
    config = vlm_jax.get_config("vlm_untrained")
    config.model.update(given)
    config.data.update(path=str(world.run / "data"), max_words=2)
    assert vlm_jax.train(config, tmp_path / "a").config.model.lead_in == lead_in
    flags = [f"--config.model.{key}={value}" for key, value in given.items()]
    flags += ["--config", "vlm_untrained", "--config.data.max_words=2"]
    world.command("fit", *world.data, "--workdir", tmp_path / "b", *flags)
    assert vlm_jax.load(tmp_path / "b").config.model.lead_in == lead_in


def test_a_run_that_has_both_its_own_prompt_and_our_lead_in_keeps_them(world, tmp_path):
    flags = ["--config", "vlm_untrained", f"--config.data.path={world.run / 'data'}"]
    flags += ["--config.model.prompt=Was?", "--config.data.max_words=2", "--workdir", tmp_path]
    world.command(*flags, "--config.model.lead_in=This is a photo of")
    world.command(*flags)
    assert vlm_jax.load(tmp_path).config.model.lead_in == "This is a photo of"


@pytest.mark.parametrize("verb", ["fit", "caption", "explain"])
def test_the_help_speaks_of_no_other_family(verb):
    text, _ = finish(start_python("-m", "vlm_jax.main", verb, "--help"))
    assert not re.search("siglip|sfa|tcic|scene|region|concept|detector", text, re.IGNORECASE)
    assert verb != "fit" or vlm_jax.FAMILY.encoder in "".join(text.split())


def test_a_setting_is_named_as_it_was_typed(world, tmp_path):
    def refusal(*arguments):
        said = world.command(*arguments, status=2)[1]
        assert "KEY" not in said
        return said

    said = refusal("caption", "--config.model.prompt=Why?", world.photos[0])
    assert "caption takes no --config.model.prompt" in said
    assert "--config.seed has no value" in refusal("--config.seed", "--workdir", tmp_path)
    train = ["--config", "vlm_small", "--workdir", tmp_path]
    assert "xe.epochs is -0.001" in refusal(*train, "--config.xe.epochs", "-1e-3")


def test_no_caption_loops_unless_asked(world, family):
    def likes_one_word(log_probs, state):
        return log_probs.at[..., wall].add(100)

    captioner = load(family=family)
    (wall,) = captioner.vocabulary.encode(captioner.vocabulary.tokenize("wall"))
    write = functools.partial(captioner.caption, world.photos[:1], logit_callback=likes_one_word)
    assert "wall wall wall" in write(no_repeat_ngram_size=0)[0]
    assert "wall wall" not in write()[0]


def test_training_takes_a_copy_of_a_model_that_has_moved(world, base, tmp_path, request):
    data, moved = world.run / "data", base.rename(tmp_path / "moved")
    request.addfinalizer(lambda: moved.rename(base))
    train = ["--config", "vlm_untrained", f"--config.data.path={data}", "--workdir", tmp_path / "a"]
    vlm_jax.base._OPENED.clear()
    assert "--encoder" in world.command(*train, status=2)[1]
    world.command(*train, "--config.data.max_words=2", "--encoder", moved)


def test_extract_and_prepare_give_the_features_that_fit_gives(world, base, tmp_path):
    studio.run_extract(world.folder / "photos", tmp_path / "f.h5", "--encoder", base)
    files = ["--captions", world.folder / "captions.csv", "--features", tmp_path / "f.h5"]
    studio.command(prepare.main, *files, "--out", tmp_path / "data")
    prepared, fitted = Dataset(tmp_path / "data"), Dataset(world.run / "data")
    assert prepared[0].features.shape == (4, 24)
    np.testing.assert_array_equal(prepared[0].features, fitted[0].features)
    prepared.schema.check_same_source(fitted.schema, ["features"], "It")


def test_what_it_cannot_do_is_refused_by_name_before_any_work(world, tiny_dataset, tmp_path):
    def refusal(*arguments):
        return world.command(*arguments, status=2)[1]

    fit = ["fit", *world.data, "--workdir", tmp_path / "new"]
    assert "only those of a SmolVLM" in refusal(*fit, "--encoder", write_siglip(tmp_path / "s"))
    assert "its own 4 tokens" in refusal(*fit, "--grid", 3)
    assert "decode.as_written" in refusal(*fit, "--config.decode.as_written=false")
    assert not list((tmp_path / "new").rglob("features.bin"))
    train = ["--config", "vlm_small", "--workdir", tmp_path / "other"]
    assert "only those of a SmolVLM" in refusal(*train, f"--config.data.path={tiny_dataset.path}")
    train.append(f"--config.data.path={world.run / 'data'}")
    assert "every weight is frozen" in refusal(*train, "--config.model.rank=0")
    assert "--consensus" in refusal("caption", world.photos[0], "--consensus", 8)
