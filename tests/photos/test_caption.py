"""`caption` and `export`, on runs that have learnt to name a photo's colour."""

import csv
import dataclasses
import functools
import json
import shutil
import types

import jax
import numpy as np
import pytest
from PIL import Image

from caption_core import describing
from caption_core.commands.main import run_verb
from caption_core.commands.row_files import write_rows
from caption_core.modeling.model import weights_of
from input_pipeline import Dataset, Example, UserError, prepare
from input_pipeline.concepts import ConceptClassifier
from input_pipeline.photos.examples import extractor_for_photos
from tests.photos import studio
from tests.photos.studio import COLOURS, command
from tests.readers.files import write_lines
from tests.support import PACKAGES, ROOT, tiny_config, train_arguments

NAMES = [f"{number:02}.png" for number in range(18)]
CAPTIONS = [f"a {colour} wall" for colour in COLOURS]
OLD = ROOT / "tests/formats/v1"
only_tcic = pytest.mark.parametrize("exported", ["tcic"], indirect=True)


def on(exported):
    return "--workdir", exported.path


def verb(family, *arguments, status=0):
    program = functools.partial(run_verb, family, "", lambda: PACKAGES[family].FAMILY)
    return command(program, *arguments, status=status)


@pytest.fixture(scope="module")
def data(tmp_path_factory, relation_model):
    folder = tmp_path_factory.mktemp("colours")
    rows = [
        f"{name},{CAPTIONS[n % 3]},{'val' if n < 6 else 'train'}" for n, name in enumerate(NAMES)
    ]
    table = write_lines(folder / "captions.csv", ["image,caption,split", *rows])
    with pytest.MonkeyPatch.context() as patch:
        studio.use_mean_colours(patch)
        photos = studio.write_photos(folder / "photos", NAMES)
        for n, name in enumerate(NAMES):  # so that no two have the same mean colour
            Image.open(photos / name).point(lambda v, n=n: v + n // 3 * 2).save(photos / name)
        studio.run_extract(photos, folder / "f.h5", "--regions", "detector")
    inputs = ["--captions", table, "--features", folder / "f.h5", "--min-count", 1]
    command(prepare.main, *inputs, "--relation-model", relation_model, "--out", folder / "dataset")
    return types.SimpleNamespace(photos=folder / "photos", dataset=Dataset(folder / "dataset"))


@pytest.fixture(scope="module", params=PACKAGES)
def exported(request, data, tmp_path_factory):
    """Moved, and with its run and dataset deleted."""
    family, folder = request.param, tmp_path_factory.mktemp("export")
    dataset = Dataset(shutil.copytree(data.dataset.path, folder / "dataset"))
    changes = {"xe__steps": 60, "rl__steps": 0, "eval_every": 60, "checkpoint_every": 60}
    PACKAGES[family].train(tiny_config(family, dataset, **changes), folder / "run")
    verb(family, "export", "--workdir", folder / "run", "--out", folder / "export")
    for name in ("run", "dataset"):
        shutil.rmtree(folder / name)
    path = (folder / "export").rename(folder / "moved")
    return types.SimpleNamespace(family=family, path=path, load=PACKAGES[family].load)


def test_a_photo_is_read_as_it_is_through_a_dataset(exported, data, annotator):
    captioner, paths = exported.load(exported.path), [data.photos / name for name in NAMES[:6]]
    expected = data.dataset.examples("val")
    for found, example in zip(captioner.examples(paths), expected, strict=True):
        for field in captioner.inputs:
            # A feature file has its boxes in pixels, which rounds them.
            np.testing.assert_allclose(getattr(found, field), getattr(example, field), rtol=2e-7)
    mixed = [str(paths[0]), Image.open(paths[1]), expected[2], *paths[3:]]
    assert captioner.caption(mixed) == captioner.caption(expected) == CAPTIONS * 2
    with pytest.raises(UserError, match=r"absent\.png cannot be read: it cannot be opened"):
        captioner.caption([paths[0], "absent.png"])
    with pytest.raises(UserError, match="list of images"):
        captioner.caption(paths[0])


@pytest.mark.parametrize("exported", ["sfa"], indirect=True)
def test_a_photo_is_completed_once(exported, data, annotator, monkeypatch):
    calls, predict = [], ConceptClassifier.predict
    monkeypatch.setattr(ConceptClassifier, "predict", lambda *a: calls.append(a) or predict(*a))
    rows = exported.load(exported.path).describe([data.photos / name for name in NAMES[:3]])
    assert len(calls) == len(rows) == 3


def test_the_command_gives_a_row_for_each_photo(exported, annotator, tmp_path):
    photos = studio.write_photos(tmp_path / "photos", NAMES[:4])
    (photos / "02 broken.JPG").write_text("not a photo")
    green = studio.write_photos(tmp_path, NAMES[:2]) / NAMES[1]
    run = functools.partial(verb, exported.family, "caption", "--workdir", exported.path)
    lines, _ = run("--json", photos, green)
    rows = [json.loads(line) for line in lines.splitlines()]
    broken = rows.pop(2)
    assert (set(broken), broken["file"]) == ({"file", "error"}, str(photos / "02 broken.JPG"))
    files = [*(photos / name for name in NAMES[:4]), green]
    expected = [(str(file), CAPTIONS[n % 3]) for n, file in enumerate(files)]
    assert [(row["file"], row["caption"]) for row in rows] == expected
    fields = ("file", "caption", "cut", "confidence", "doubtful", "familiar", "familiarity")
    assert {tuple(row) for row in rows} == {fields}
    described = exported.load(exported.path).describe([photos, green])
    assert described == [json.loads(line) for line in lines.splitlines()]
    if exported.family == "sfa":
        return  # the rest is the same for any model
    printed, messages = run(photos, green)
    assert printed.splitlines() == [f"{row['file']}: {row['caption']}" for row in rows]
    assert "02 broken.JPG" in messages
    out = tmp_path / "new/captions.jsonl"
    run("--out", out, photos, green)
    assert "nothing is overwritten" in run("--out", out, green, status=2)[1]
    assert out.read_text() == lines
    run("--out", tmp_path / "captions.CSV", photos, green)
    with (tmp_path / "captions.CSV").open(encoding="utf-8-sig") as table:
        found = [(row["file"], row["caption"]) for row in csv.DictReader(table) if not row["error"]]
    assert found == [(row["file"], row["caption"]) for row in rows]
    assert "NAME.csv" in run("--out", tmp_path / "captions.xlsx", green, status=2)[1]
    assert "does not exist" in run(green, tmp_path / "absent.png", status=2)[1]
    assert "No photo could be read" in run(broken["file"], status=2)[1]


@only_tcic
def test_a_photo_of_another_kind_is_called_unfamiliar(exported, data, annotator, tmp_path):
    shutil.copy(data.photos / NAMES[6], tmp_path / "a.png")
    Image.new("RGB", (64, 48), "white").save(tmp_path / "b.png")
    (tmp_path / "c.png").write_text("not a photo")
    own, other, _ = exported.load(exported.path).describe(tmp_path)
    assert (own["familiar"], other["familiar"]) == (True, False)
    assert "1 of 3 photos are unlike" in verb("tcic", "caption", tmp_path, *on(exported))[1]

    report = PACKAGES["tcic"].explain(exported.path, new_photos=tmp_path)
    assert report.names == ["b.png", "a.png"]
    assert report.familiarity() == [other["familiarity"], own["familiarity"]]
    assert report.captions() == [other["caption"], own["caption"]]
    assert "c.png" in report.page()
    assert str(tmp_path) not in report.page()


def test_a_run_from_an_older_release_cannot_tell():
    run = ROOT / "tests/formats/v2/tcic"
    examples = Dataset(run.parent / "dataset").examples("val")
    assert set(PACKAGES["tcic"].load(run).familiarity(examples)) == {None}


@only_tcic
def test_sidecars_keep_what_is_there_unless_told(exported, annotator, tmp_path):
    studio.write_photos(tmp_path, NAMES[:3])
    (tmp_path / "01.txt").write_text("Mine.")

    def after(*flags):
        verb("tcic", "caption", *on(exported), *flags)
        return [(tmp_path / f"0{n}.txt").read_text().strip() for n in range(3)]

    assert after("--sidecars", tmp_path) == [CAPTIONS[0], "Mine.", CAPTIONS[2]]
    assert annotator.seen == 2
    assert after(tmp_path, "--sidecars", "overwrite") == CAPTIONS
    studio.write_photos(tmp_path, ["01.jpg"])
    refusal = verb("tcic", "caption", tmp_path, *on(exported), "--sidecars", status=2)[1]
    assert "would share one .txt" in refusal


@only_tcic
def test_no_sidecar_stops_those_that_follow(exported, annotator, tmp_path):
    stems = ["0" * 251, "1" + "é" * 123, "2", "3"]
    studio.write_photos(tmp_path, [f"{stem}.png" for stem in stems])
    (tmp_path / "2.txt").mkdir()
    out = tmp_path / f"{'o' * 251}.csv"
    flags = ["--out", out, "--sidecars", "overwrite"]
    _, said = verb("tcic", "caption", tmp_path, *on(exported), *flags, status=2)
    assert "2.txt could not be written (Is a directory)" in said
    assert "disk" not in said
    found = [(tmp_path / f"{stems[n]}.txt").read_text().strip() for n in (0, 1, 3)]
    assert found == [CAPTIONS[0], CAPTIONS[1], CAPTIONS[0]]
    assert len(out.read_text().splitlines()) == 5
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("way", [("--beam-size", 1), ("--beam-size", 3), ("--samples", 2)])
def test_captions_that_reach_the_limit_are_marked_and_counted(
    exported, data, annotator, tmp_path, way
):
    limit, photo = exported.load(exported.path).config.data.max_words, data.photos / NAMES[0]
    run = functools.partial(verb, exported.family, "caption", photo, *on(exported), *way)
    count, cold = (2, ["--temperature", 0.01]) if "--samples" in way else (1, [])
    line, said = run("--json", "--min-words", 1, *cold)
    assert json.loads(line)["cut"] == ([False] * 2 if cold else False)
    assert "limit" not in said

    _, said = run("--min-words", limit, "--out", tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as table:
        found = [(len(row["caption"].split()), row["cut"]) for row in csv.DictReader(table)]
    assert found == [(limit, "true")] * count
    assert f"{count} of {count} captions reached the limit of {limit} words" in said
    assert run("--min-words", limit)[1].count("  cut: ") == count


@only_tcic
def test_a_stopped_command_carries_on(exported, annotator, tmp_path, monkeypatch):
    monkeypatch.setattr(describing, "PHOTOS_AT_ONCE", 2)
    photos = studio.write_photos(tmp_path / "photos", NAMES[:9])
    run = functools.partial(verb, "tcic", "caption", photos, *on(exported), "--out")
    run(tmp_path / "whole.csv")

    call = type(annotator).__call__

    def stop_after_six(photos):
        if annotator.seen >= 6:
            raise KeyboardInterrupt
        return call(annotator, photos)

    annotator.seen = 0
    with monkeypatch.context() as patch:
        patch.setattr(type(annotator), "__call__", staticmethod(stop_after_six))
        run(tmp_path / "stopped.csv", status=130)
    assert not (tmp_path / "stopped.csv").exists()
    annotator.seen = 0
    assert "after the 4 photos" in run(tmp_path / "stopped.csv")[1]
    assert annotator.seen == 5
    whole = (tmp_path / "whole.csv").read_bytes()
    assert (tmp_path / "stopped.csv").read_bytes() == whole


def test_a_spreadsheet_finds_text_and_no_formula(tmp_path):
    texts = ["=1+1", "+a", "-b", "@c", "\t=d", '一只狗, "快"']
    write_rows(tmp_path / "a.csv", [{"file": t, "caption": t} for t in texts], ["file", "caption"])
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as table:
        _, *rows = csv.reader(table)
    assert rows == [[f"'{text}"] * 2 for text in texts[:-1]] + [[texts[-1]] * 2]


@only_tcic
def test_the_command_takes_constraints_and_draws_samples(exported, data, annotator):
    photo = data.photos / NAMES[0]
    run = functools.partial(verb, exported.family, "caption", photo, "--workdir", exported.path)
    constraints = ["--prefix", "Wall", "--min-words", 4, "--no-repeat-ngram-size", 1]
    lines, _ = run("--json", *constraints, "--banned-words", "red")
    words = json.loads(lines)["caption"].split()
    assert (words[0], sorted(words)) == ("wall", ["a", "blue", "green", "wall"])

    options = {"temperature": 5, "top_p": 0.9, "seed": 3, "prefix": "a"}
    (expected,) = exported.load(exported.path).sample([photo], count=4, **options)
    flags = ["--samples", 4, *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())]
    assert json.loads(run("--json", *flags)[0])["samples"] == expected
    assert run(*flags)[0].splitlines() == [f"{photo}: {text}" for text in expected]
    assert "Add --samples" in run("--top-p", 0.9, status=2)[1]
    assert "--samples does none" in run("--samples", 2, "--beam-size", 3, status=2)[1]
    assert "'zebra', which the model does not know" in run("--prefix", "a zebra", status=2)[1]


def test_an_export_holds_no_optimiser_and_nothing_of_this_machine(exported, data):
    files = [path for path in exported.path.rglob("*") if path.is_file()]
    assert not [path for path in files if "optimizer" in path.parts or "checkpoints" in path.parts]
    assert not [path for path in files if bytes(exported.path.parent) in path.read_bytes()]
    card = (exported.path / "README.md").read_text()
    cider = json.loads((exported.path / "scores.json").read_text())["CIDEr"]
    for fact in (f"{exported.family}_jax.main caption", "siglip", f"{100 * cider:.1f}", "step 60"):
        assert fact in card
    again = ["export", "--workdir", exported.path, "--out", exported.path]
    assert "nothing is overwritten" in verb(exported.family, *again, status=2)[1]
    training = train_arguments(exported.family, data.dataset, exported.path)
    assert "init_from" in verb(exported.family, *training, status=2)[1]


def test_hypotheses_start_with_the_caption(exported, data):
    captioner, examples = exported.load(exported.path), data.dataset.examples("val")
    found = captioner.hypotheses(examples, count=2, length_penalty=0.0)
    assert [best for (best, _), _ in found] == CAPTIONS * 2
    for (best, first), (other, second) in found:
        assert best != other
        assert first > second
        assert 0.2 < np.exp(first) + np.exp(second) <= 1
    with pytest.raises(UserError, match="Widen the beam"):
        captioner.hypotheses(examples, count=3, beam_size=2)


def test_own_arrays_need_the_labels_that_the_relation_model_reads(exported, data):
    if "relations" in (captioner := exported.load(exported.path)).inputs:
        with pytest.raises(UserError, match=r"has no .*labels"):
            captioner.examples([Example(data.dataset[0].features, data.dataset[0].boxes)])
    else:
        assert captioner.examples([Example(data.dataset[0].features, scenes=[1, 0, 0])])


def test_a_run_on_other_features_refuses_photos_and_still_exports(data, tmp_path):
    arguments = ["--workdir", OLD / "tcic", "--out", tmp_path / "out"]
    assert "not from `fit`" in verb("tcic", "caption", *arguments, data.photos, status=2)[1]
    verb("tcic", "export", *arguments, "--stage", "rl")
    assert "cannot read photos" in (tmp_path / "out/README.md").read_text()
    copy, original = (
        PACKAGES["tcic"].load(tmp_path / "out"),
        PACKAGES["tcic"].load(OLD / "tcic", "rl"),
    )
    assert (copy.stage, copy.schema.vocabulary.size) == ("rl", original.schema.vocabulary.size)
    np.testing.assert_equal(*(jax.device_get(weights_of(c.model)) for c in (copy, original)))


@pytest.mark.parametrize(
    ("field", "source", "cause"),
    [
        ("relations", {"name": "sgae"}, "scene graphs from a file"),
        ("labels", {"name": "sgae"}, "scene graphs from a file"),
        ("scenes", None, "scenes from files that do not say"),
        ("features", {"name": "tcic-jax extract", "version": 99}, "Upgrade"),
    ],
)
def test_only_inputs_that_the_model_reads_must_come_from_photos(data, field, source, cause):
    schema = data.dataset.schema
    schema = dataclasses.replace(schema, sources={**schema.sources, field: source})
    with pytest.raises(UserError, match=cause):
        extractor_for_photos(schema, ["features", field], "The run")
    if field != "features":
        assert (
            extractor_for_photos(schema, ["features"], "The run").source == schema.sources["boxes"]
        )
