"""`fit` on synthetic photos of one colour each, through a tiny SigLIP with random weights."""

import json
import re
import shutil
import types
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import sfa_jax
from caption_core.config import settings
from caption_core.fitting import phases as fitting
from caption_core.fitting import planning
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError
from input_pipeline.building import build
from input_pipeline.photos.annotator import PhotoAnnotator
from input_pipeline.photos.encoded import EncodedPhotos
from tests.encoders.tiny import write_siglip
from tests.photos import studio
from tests.readers.files import write_lines

TINY = {
    **{f"model.{key}_size": 16 for key in ("hidden", "embedding", "attention")},
    **{"model.concepts": 2, "model.dropout": 0.0, "decode.beam_size": 1, "eval_every": 1000},
    **{"xe.steps": 60, "xe.batch_size": 8, "xe.learning_rate": 0.03, "rl.steps": 0},
}
FLAGS = [*(f"--config.{key}={value}" for key, value in TINY.items())]
COLOURS = [*studio.COLOURS]


def count_photos(patch):
    count, annotate = types.SimpleNamespace(seen=0), PhotoAnnotator.__call__

    def counting(annotator, photos):
        count.seen += len(photos)
        return annotate(annotator, photos)

    patch.setattr(PhotoAnnotator, "__call__", counting)
    return count


@pytest.fixture
def annotator(monkeypatch):
    return count_photos(monkeypatch)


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
    encoder = write_siglip(tmp_path_factory.mktemp("encoder"))
    arguments += ["--encoder", encoder, "--grid", 4, "--batch-size", 2]
    add = EncodedPhotos.add

    def add_some(store, batch):
        if len(store) == 10:
            raise KeyboardInterrupt
        add(store, batch)

    def main(words):
        from caption_core.commands.main import run_verb

        run_verb("main", "", lambda: sfa_jax.FAMILY, words)

    with pytest.MonkeyPatch.context() as patch:
        annotator = count_photos(patch)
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
    assert encoded == 60 + 2 * 2  # the two batches that were under way
    assert "nearest" in printed.lower()
    assert f"The model is in {folder / 'run'}" in printed
    photos = [studio.draw(colour, seed=99) for colour in COLOURS]
    captions = sfa_jax.load(folder / "run").caption(photos)
    assert captions == [f"A {colour} wall." for colour in COLOURS]


def test_the_model_meets_word_vectors_and_objects(first):
    run = first[0] / "run"
    dataset = Dataset(run / "data")
    assert dataset.counts("region").min() > 1 + 4**2
    names = dataset.schema.names["labels"]
    objects = {names[label] for example in dataset for label in example.labels[1 + 4**2 :]}
    assert "wall" in objects
    weights = Checkpoints(RunFolder(run)).best().weights
    (axes,) = (values for name, values in weights.items() if name.endswith("prior.axes"))
    assert np.linalg.matrix_rank(axes) == dataset.schema.vocabulary.word_count - 1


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
    assert [*after.values()].count("val") >= 20


def test_a_worse_model_takes_the_place_only_when_asked(again, annotator, command, messages):
    run = again / "run"
    weak = [*collection(again, range(63)), "--workdir", run, *FLAGS, "--config.xe.steps=1"]
    assert "--replace" in command("sfa", "fit", *weak)
    assert (sfa_jax.load(run).step, sfa_jax.load(run / "next").step) == (60, 1)
    for verb in (["caption", again / "photos/1.png"], ["export", "--out", again / "export"]):
        messages.clear()
        command("sfa", *verb, "--workdir", run)
        assert "--replace" in messages.text
    command("sfa", "fit", *weak, "--replace")
    assert (sfa_jax.load(run).step, sfa_jax.load(run / "earlier/1").step) == (1, 60)
    assert annotator.seen == 3 + 1
    messages.clear()
    sfa_jax.load(run)
    assert not messages.text


def test_a_model_that_is_worse_only_by_chance_takes_the_place(again, command, monkeypatch):
    run, table = again / "run", again / "captions.csv"
    table.write_text(table.read_text().replace("\n0.png,A red wall.", "\n0.png,A red wall. Ann's."))
    evaluate = fitting.train_and_evaluate

    def with_two_slips(*arguments, **options):
        captioner, evaluation = evaluate(*arguments, **options)
        evaluation.captions[:2] = ["A wall."] * 2
        return captioner, evaluation

    monkeypatch.setattr(fitting, "train_and_evaluate", with_two_slips)
    printed = command("sfa", "fit", "--photos", again / "photos", "--workdir", run)
    before, now = map(float, re.search(r"([\d.]+) before, and ([\d.]+) now", printed).groups())
    assert now < before and "within chance" in printed
    assert "ann" in sfa_jax.load(run).vocabulary.words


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

    def fit_again(photos=again, captions=None, **options):  # the run lies among the photos
        with pytest.raises(KeyboardInterrupt):
            sfa_jax.fit(photos, captions, again / "run", **options)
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


def captions_in(dataset, *splits):
    rows = np.flatnonzero(np.isin(dataset.splits, splits or ["train", "val", "test"]))
    return {dataset.file_names[row]: dataset.captions(row) for row in rows}


def test_the_captions_file_and_its_columns_are_remembered(again, next_dataset, command):
    photos, run = again / "photos", again / "run"
    rows = [f"{n}.png,A wall.,A {COLOURS[n % 3]} door." for n in range(60)]
    table = write_lines(again / "labels.csv", ["image,caption,mine", *rows])
    expected = captions_in(next_dataset(photos, table, caption_column="mine"))
    assert expected["1.png"] == ["A green door."]
    command("sfa", "caption", "--workdir", run, photos, "--out", photos / "captions.csv")
    assert captions_in(next_dataset(photos)) == expected
    shutil.copy(run / "next/fit.json", run)
    with pytest.raises(KeyboardInterrupt):
        sfa_jax.fit(photos, table, again / "like", like=run)
    assert captions_in(Dataset(again / "like/data")) == expected
    assert captions_in(next_dataset(photos, again / "captions.csv"))["1.png"] == ["A green wall."]


@pytest.mark.parametrize("output", [["--sidecars"], ["--out", "photos/captions.csv"]])
def test_our_output_does_not_take_the_place_of_a_table_among_the_photos(
    again, next_dataset, command, monkeypatch, output
):
    monkeypatch.chdir(again)
    Path("photos/labels.csv").write_text(Path("captions.csv").read_text().replace("wall", "door"))
    expected = captions_in(next_dataset("photos", "photos"))
    command("sfa", "caption", "--workdir", "run", "photos", *output)
    assert captions_in(next_dataset("photos")) == expected
    assert expected["1.png"] == ["A green door."]


def test_nor_in_a_folder_that_does_not_remember(again, next_dataset, command):
    photos, record = again / "photos", json.loads((again / "run/fit.json").read_text())
    del record["choices"]["captions"], record["choices"]["read_before"]
    (again / "run/fit.json").write_text(json.dumps(record))
    command("sfa", "caption", "--workdir", again / "run", photos, "--out", photos / "captions.csv")
    with pytest.raises(UserError, match="what `caption` wrote"):
        next_dataset(photos)
    shutil.copy(again / "captions.csv", photos / "labels.csv")
    with pytest.raises(UserError, match="could be in"):
        next_dataset(photos)


def test_later_tables_of_other_splits_are_read_and_the_rest_named(again, next_dataset, messages):
    photos = again / "photos"
    head, *rows = (again / "captions.csv").read_text().splitlines()
    write_lines(photos / "train.csv", [head, *rows[:56]])
    next_dataset(photos, photos)
    write_lines(photos / "val.csv", [head, *rows[56:]])
    write_lines(photos / "mended.tsv", [head, *rows])
    assert len(captions_in(next_dataset(photos), "val")) >= 4
    assert len(next_dataset(photos)) == 60
    assert re.search("Not read.*mended.tsv", messages.text)


def test_nor_of_sidecars_of_any_ending(again, next_dataset, command):
    photos = again / "photos"
    for photo in photos.glob("*.png"):
        photo.with_suffix(".json").write_text('{"caption": "A door."}')
    expected = captions_in(next_dataset(photos, photos))
    command(
        "sfa",
        "caption",
        "--workdir",
        again / "run",
        photos,
        "--sidecars",
        "--out",
        photos / "captions.csv",
    )
    assert captions_in(next_dataset(photos)) == expected
    assert expected["1.png"] == ["A door."]


def test_what_the_model_wrote_trains_and_is_never_a_reference(again, next_dataset, command):
    photos, run, before = again / "photos", again / "run", splits_of(again / "run")
    collection(again, range(100))
    for n in range(60):
        (photos / f"{n}.txt").write_text(f"A {COLOURS[n % 3]} wall.")
    command("sfa", "caption", "--workdir", run, photos, "--sidecars", "--out", again / "all.csv")
    held_out = next(name for name in before if before[name] == "val")
    write = ["caption", "--workdir", run, photos / held_out, "--sidecars", "overwrite"]
    command("sfa", *write, "--prefix", "Wall")
    for ending in ("png", "txt"):
        (photos / f"60.{ending}").rename(photos / f"renamed.{ending}")
    for n in range(80, 100):
        (photos / f"{n}.txt").write_text("Corrected.")

    dataset = next_dataset(photos, photos)
    drafted = {"renamed.png", *(f"{n}.png" for n in range(61, 80))}
    assert drafted <= captions_in(dataset, "train").keys()
    references = captions_in(dataset, "val", "test")
    assert {n for n in before if before[n] != "train"} - references.keys() == {held_out}
    assert ["Corrected."] in references.values()
    assert list(dataset.report["changed"].values()) == [20]
    assert [held_out] in dataset.report["left_out"].values()
    assert next_dataset(photos, min_count=2).report["changed"] == dataset.report["changed"]

    val = [photos / name for name in captions_in(dataset, "val")]
    command("sfa", *write[:3], *val, *write[4:], "--prefix", "Wall")
    with pytest.raises(UserError, match="validation photos itself"):
        next_dataset(photos)
    command("sfa", *write[:3], photos, *write[4:], "--prefix", "Wall")
    with pytest.raises(UserError, match="wrote the captions of 100 of the 100"):
        next_dataset(photos)


def test_a_photo_keeps_its_split_when_it_is_renamed_and_tagged(again, next_dataset):
    before, tags = splits_of(again / "run"), PngImagePlugin.PngInfo()
    tags.add_text("Author", "Ann")
    new_name = {f"{n}.png": f"{(n + 7) % 60}.png" for n in range(60)}  # each was another's
    (again / "new").mkdir()
    for old, new in new_name.items():
        Image.open(again / "photos" / old).save(again / "new" / new, pnginfo=tags)
        (again / "new" / new).with_suffix(".txt").write_text("A wall.")
    dataset = next_dataset(again / "new", again / "new")
    after = dict(zip(dataset.file_names, dataset.splits.tolist(), strict=True))
    assert after == {new_name[name]: split for name, split in before.items()}


def test_photos_that_are_gone_are_counted_and_many_need_consent(again, next_dataset, messages):
    for count, options in [(3, {}), (30, {"drop_gone": True})]:
        for n in range(count):
            (again / f"photos/{n}.png").unlink(missing_ok=True)
        if options:
            with pytest.raises(UserError, match=r"27 of the last fit's 57 photos.*--drop-gone"):
                next_dataset(skip_missing=True)
        assert len(next_dataset(skip_missing=True, **options)) == 60 - count
    assert "3 of the last fit's 60 photos are gone" in messages.text


def test_photos_that_only_an_unfinished_fit_had_are_missed_too(again, next_dataset):
    collection(again, range(80))
    next_dataset(again / "photos")
    collection(again, range(60))
    with pytest.raises(UserError, match="20 of the last fit's 80"):
        next_dataset(again / "photos")
    assert (again / "run/next").exists()


def test_a_link_is_followed_to_where_it_points_now(again, next_dataset):
    link, newer = again / "link.csv", again / "newer.csv"
    link.symlink_to(again / "captions.csv")
    next_dataset(again / "photos", link, min_count=2)
    newer.write_text(link.read_text().replace("wall", "door"))
    link.unlink()
    link.symlink_to(newer)
    assert captions_in(next_dataset(again / "photos"))["1.png"] == ["A green door."]


def test_a_change_that_is_taken_back_leaves_no_model_waiting(again, next_dataset, messages):
    next_dataset(again / "photos", min_count=3)
    sfa_jax.load(again / "run")
    assert "is unfinished" in messages.text
    (again / "run/next/fit.json").write_text(
        json.dumps(json.loads((again / "run/fit.json").read_text()) | {"inputs": "others"})
    )
    next_dataset(again / "photos")
    assert not (again / "run/next").exists()


def test_a_kill_as_the_models_change_places_loses_no_setting(again, next_dataset, monkeypatch):
    expected, rename = next_dataset(val_fraction=0.5).splits.tolist(), Path.rename

    def stopping(path, target):
        if path.name == "fit.json" and path.parent.name == ".incoming":
            raise KeyboardInterrupt
        return rename(path, target)

    (again / "run/next/best/xe-0000001").mkdir(parents=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", stopping)
        fitting.Workdir(again / "run").replace()
    assert next_dataset().splits.tolist() == expected
    assert fitting.train_and_evaluate.call_args.args[0].model.hidden_size == 16


def test_another_fit_lends_what_it_has_encoded(first, tmp_path, annotator, monkeypatch):
    monkeypatch.setattr(fitting, "train_and_evaluate", Mock(side_effect=KeyboardInterrupt))
    folder = first[0]
    with pytest.raises(KeyboardInterrupt):
        sfa_jax.fit(folder / "photos", folder / "captions.csv", tmp_path, like=folder / "run")
    assert annotator.seen == 0
    assert Dataset(tmp_path / "data").fingerprint == Dataset(folder / "run/data").fingerprint


def test_a_copy_of_the_encoder_serves_where_the_first_is_gone(first, tmp_path):
    folder, old = first[0], write_siglip(tmp_path / "old")
    arguments = (folder / "photos", folder / "captions.csv", tmp_path / "run")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "train_and_evaluate", Mock(side_effect=KeyboardInterrupt))
        sfa_jax.fit(*arguments, encoder=str(old), grid=4)
    config = settings.assign(sfa_jax.get_config("sfa_small"), TINY)
    captioner = sfa_jax.fit(*arguments, config=config, encoder=str(old.rename(tmp_path / "new")))
    assert captioner.caption([studio.draw("red", seed=99)]) == ["A red wall."]


def test_a_new_folder_like_the_old_holds_nothing_of_a_removed_photo(again, annotator, monkeypatch):
    monkeypatch.setattr(fitting, "train_and_evaluate", Mock(side_effect=KeyboardInterrupt))
    old = Dataset(again / "run/data")
    features = old[old.file_names.index("59.png")].features.tobytes()
    (again / "photos/59.png").unlink()
    collection(again, range(59))
    with pytest.raises(KeyboardInterrupt):
        sfa_jax.fit(again / "photos", again / "captions.csv", again / "new", like=again / "run")
    for folder, is_there in [("run", True), ("new", False)]:
        content = b"".join(p.read_bytes() for p in (again / folder).rglob("*") if p.is_file())
        assert (features in content, b"59.png" in content) == (is_there, is_there)
    assert annotator.seen == 0


@pytest.mark.parametrize(("captions", "recipe"), [(9_000, "sfa_small"), (11_000, "sfa_photos")])
def test_the_recipe_follows_the_number_of_captions(captions, recipe):
    assert planning.recipe_for(sfa_jax.FAMILY, planning.Size(3000, captions)) == recipe
