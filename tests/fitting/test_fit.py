"""`fit` on synthetic photos of one colour each, with the stand-in for the pretrained models."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import sfa_jax
from caption_core.fitting import fit as fitting
from caption_core.fitting import planning
from input_pipeline import Dataset
from input_pipeline.building import build
from input_pipeline.photos.encoded import EncodedPhotos
from tests.photos import studio
from tests.readers.files import write_lines

TINY = {
    **{f"model.{key}_size": 16 for key in ("hidden", "embedding", "attention")},
    **{"model.concepts": 2, "model.dropout": 0.0, "decode.beam_size": 1, "eval_every": 1000},
    **{"xe.steps": 60, "xe.batch_size": 8, "xe.learning_rate": 0.03, "rl.steps": 0},
}
FLAGS = ["--grid", 2, *(f"--config.{key}={value}" for key, value in TINY.items())]
COLOURS = [*studio.COLOURS]


@pytest.fixture
def annotator(monkeypatch):
    return studio.use_mean_colours(monkeypatch)


def collection(folder, numbers, noun="wall"):
    """The arguments that name it."""
    (folder / "photos").mkdir(exist_ok=True)
    for n in numbers:
        photo = studio.draw(COLOURS[n % 3], (64 + 2 * n, 48), n)
        shade = np.random.default_rng(n).uniform(0.7, 1, 3)  # so that no two are twins
        photo.point([int(v * s) for s in shade for v in range(256)]).save(
            folder / f"photos/{n}.png"
        )
    rows = [f"{n}.png,A {COLOURS[n % 3]} {noun}." for n in numbers]
    write_lines(folder / "captions.csv", ["image,caption", *rows])
    return ["--photos", folder / "photos", "--captions", folder / "captions.csv"]


def splits_of(run):
    dataset = Dataset(run / "data")
    return dict(zip(dataset.file_names, dataset.splits.tolist(), strict=True))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A finished fit on 60 photos, which was stopped once in each phase."""
    folder = tmp_path_factory.mktemp("fit")
    arguments = ["fit", *collection(folder, range(60)), "--workdir", folder / "run", *FLAGS]
    add = EncodedPhotos.add

    def add_some(store, batch):
        if len(store) == 10:
            raise KeyboardInterrupt
        add(store, batch)

    def main(words):
        from caption_core.commands.main import run_verb

        run_verb("main", "", lambda: sfa_jax.FAMILY, words)

    with pytest.MonkeyPatch.context() as patch:
        annotator = studio.use_mean_colours(patch)
        for owner, name, stop in [
            (EncodedPhotos, "add", add_some),
            (build, "_write_tokens", Mock(side_effect=KeyboardInterrupt)),
            (fitting, "train_and_evaluate", Mock(side_effect=KeyboardInterrupt)),
        ]:
            with patch.context() as stopping:
                stopping.setattr(owner, name, stop)
                studio.command(main, *arguments, status=130)
        printed, _ = studio.command(main, *arguments)
    return folder, printed, annotator.seen


@pytest.fixture
def again(first, tmp_path):
    """A copy of that folder, to change."""
    return Path(shutil.copytree(first[0], tmp_path / "copy"))


def test_one_command_gives_a_model_whatever_stops_it(first, annotator):
    folder, printed, encoded = first
    assert encoded == 60 + 2 * annotator.batch_size  # the two batches that were under way
    assert "nearest" in printed.lower()
    assert f"The model is in {folder / 'run'}" in printed
    photos = [studio.draw(colour, seed=99) for colour in COLOURS]
    captions = sfa_jax.load(folder / "run").caption(photos)
    assert captions == [f"A {colour} wall." for colour in COLOURS]


def test_features_are_stored_once_and_are_those_that_a_new_photo_gets(first, annotator):
    run = first[0] / "run"
    assert (run / "data/features.bin").samefile(run / "encoded/features.bin")
    dataset = Dataset(run / "data")
    new = sfa_jax.load(run).examples([first[0] / "photos" / name for name in dataset.file_names])
    for field in ("features", "boxes", "scenes"):
        stored = [getattr(dataset[index], field) for index in range(len(dataset))]
        np.testing.assert_equal([getattr(example, field) for example in new], stored)


def test_the_same_call_in_a_moved_folder_does_nothing_again(again, annotator):
    log = (again / "run/metrics.jsonl").read_text()
    captioner = sfa_jax.fit(again / "photos", again / "captions.csv", again / "run")
    assert (annotator.seen, captioner.step) == (0, 60)
    assert (again / "run/metrics.jsonl").read_text() == log
    assert not (again / "run/earlier").exists()


def test_a_changed_collection_is_learnt_and_only_its_new_photos_encoded(again, annotator, command):
    run, before = again / "run", splits_of(again / "run")
    arguments = collection(again, range(3, 72), noun="door")
    validated = next(name for name in sorted(before, reverse=True) if before[name] == "val")
    (again / "photos" / validated).rename(again / "photos/renamed.png")
    text = (again / "captions.csv").read_text().replace(f"\n{validated},", "\nrenamed.png,")
    (again / "captions.csv").write_text(text)

    printed = command("sfa", "fit", *arguments, "--workdir", run)
    assert sfa_jax.load(run).config.model.hidden_size == 16  # as in the first fit
    assert annotator.seen == 12
    after = splits_of(run)
    assert "0.png" not in after
    assert after["renamed.png"] == "val"
    assert all(after[name] == before[name] for name in after.keys() & before.keys())
    assert f"on the same {[*after.values()].count('val')} validation photos" in printed
    photo = [studio.draw("red", seed=99)]
    assert sfa_jax.load(run).caption(photo) == ["A red door."]
    assert sfa_jax.load(run / "earlier/1").caption(photo) == ["A red wall."]
    assert splits_of(run / "earlier/1") == before


def test_a_worse_model_takes_the_place_only_when_asked(again, annotator, command):
    run = again / "run"
    weak = [*collection(again, range(63)), "--workdir", run, *FLAGS, "--config.xe.steps=1"]
    assert "--replace" in command("sfa", "fit", *weak)
    assert (sfa_jax.load(run).step, sfa_jax.load(run / "next").step) == (60, 1)
    command("sfa", "fit", *weak, "--replace")
    assert (sfa_jax.load(run).step, sfa_jax.load(run / "earlier/1").step) == (1, 60)
    assert annotator.seen == 3


def test_mistakes_are_refused_before_a_photo_is_encoded(again, tmp_path, annotator, command):
    photos, new = ["--photos", again / "photos"], ["--workdir", tmp_path / "new"]
    captions = ["--captions", again / "captions.csv"]
    lines = (again / "captions.csv").read_text().splitlines()
    missing = write_lines(tmp_path / "missing.csv", [*lines, "absent.png,A wall."])
    few = write_lines(tmp_path / "few.csv", lines[:4])
    for cause, family, *arguments in [
        ("absent.png", "sfa", *photos, "--captions", missing, *new),
        ("at least 10", "sfa", *photos, "--captions", few, *new),
        ("no config key", "sfa", *photos, *captions, *new, "--config.sed=1"),
        ("its own dataset", "sfa", *photos, *captions, *new, "--config.data.path=other"),
        ("fit did not make", "sfa", *photos, *captions, "--workdir", again),
        ("a run of sfa", "tcic", *photos, *captions, "--workdir", again / "run"),
        ("another --grid", "sfa", *photos, *captions, "--workdir", again / "run", "--grid", 3),
    ]:
        assert cause in command(family, "fit", *arguments, status=2)
    assert annotator.seen == 0
    assert not (tmp_path / "new").exists()


@pytest.fixture
def next_dataset(again, annotator, monkeypatch):
    """Fits again as far as training, and gives the dataset that would be trained on."""
    monkeypatch.setattr(fitting, "train_and_evaluate", stop := Mock(side_effect=KeyboardInterrupt))

    def fit_again(**options):
        with pytest.raises(KeyboardInterrupt):
            sfa_jax.fit(again, None, again / "run", **options)  # the run lies among the photos
        return Dataset(stop.call_args.args[0].data.path)

    return fit_again


def test_flags_about_splits_and_words_take_effect_and_are_remembered(again, next_dataset):
    assert len(next_dataset(val_fraction=0.4).indices("val")) > 18
    (again / "run/nouns").write_text("red wall")
    assert set(next_dataset(concepts=again / "run/nouns").schema.names["concepts"]) == {
        "red",
        "wall",
    }
    (again / "run/nouns").write_text("red blue")
    dataset = next_dataset()
    assert set(dataset.schema.names["concepts"]) == {"red", "blue"}
    assert len(dataset.indices("val")) > 18


def test_damaged_features_are_encoded_again(again, annotator, next_dataset):
    next_dataset()
    for path in (again / "run").rglob("features.bin"):
        with path.open("r+b") as file:
            file.write(bytes(8))
    assert "Verified" in next_dataset().verify()
    assert annotator.seen == 1


def test_a_models_sidecars_do_not_take_the_place_of_the_users_table(again, command):
    (again / "captions.csv").rename(again / "photos/labels.csv")
    for photo in (again / "photos").glob("*.png"):
        photo.with_suffix(".txt").write_text("A wall.")
    arguments = ["--photos", again / "photos", "--workdir", again / "run"]
    assert "labels.csv" in command("sfa", "fit", *arguments, status=2)


def test_another_fit_lends_what_it_has_encoded(first, tmp_path, annotator, monkeypatch):
    monkeypatch.setattr(fitting, "train_and_evaluate", Mock(side_effect=KeyboardInterrupt))
    folder = first[0]
    with pytest.raises(KeyboardInterrupt):
        sfa_jax.fit(folder / "photos", folder / "captions.csv", tmp_path, like=folder / "run")
    assert annotator.seen == 0
    assert Dataset(tmp_path / "data").fingerprint == Dataset(folder / "run/data").fingerprint


@pytest.mark.parametrize(("captions", "recipe"), [(9_000, "sfa_small"), (11_000, "sfa_photos")])
def test_the_recipe_follows_the_number_of_captions(captions, recipe):
    assert planning.recipe_for(sfa_jax.FAMILY, planning.Size(3000, captions)) == recipe
