"""What a report says is what the papers' equations give, in NumPy, for one image at a time."""

import collections
import dataclasses
import itertools
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

import sfa_jax
import tcic_jax
from caption_core.introspection.study import Study
from caption_core.modeling.model import weights_of
from caption_core.report.alignment import align
from caption_core.report.figures.graph_layout import lay_out
from caption_core.report.new_photos import _population
from input_pipeline import Dataset
from input_pipeline.data.batch import Shape, collate
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.text.vocabulary import END, PAD, START, UNKNOWN
from tcic_jax import theme_analysis
from tests.models import sfa_in_numpy, tcic_in_numpy
from tests.models.test_equations import softmaxes_of
from tests.report.conftest import SHORT_MARKUP, edit_json, token_ids
from tests.support import rows_of, tiny_config, write_dataset


def alone(example):
    """As the NumPy renderings take an image: no padding, and no batch axis."""
    shape = Shape(len(example.features), len(example.relations))
    return rows_of(collate([example], range(1), shape, example.schema, example.schema.sources), 0)


def rendering(module, captioner):
    return module.Reference(weights_of(captioner.model), captioner.model.config)


def list_any_difference(monkeypatch):
    """The stored run's two themes are nearly alike, and no name is seen often."""
    for name, value in {"_MIN_SEEN": 2, "_LEAST_RATIO": 1.001, "_LEAST_DIFFERENCE": 0}.items():
        monkeypatch.setattr(theme_analysis, name, value)


def test_tcic_words_attend_to_themes_objects_and_relations(world, report, monkeypatch):
    captioner, examples = tcic_jax.load(world.tcic), world.dataset.examples("val")
    reference, names = rendering(tcic_in_numpy, captioner), world.dataset.schema.names
    assert report.captions(0) == captioner.caption(examples)
    for example, found in zip(examples, report._contents.runs[0].findings.images, strict=True):
        reading, image = found.reading, alone(example)
        tokens = token_ids(captioner.schema, reading.caption)
        heads = softmaxes_of(
            monkeypatch, tcic_in_numpy, lambda i=image, t=tokens: reference.logits(i, t)
        )
        objects, relations, themes = reading.attention
        shown = np.hstack([themes.weights, objects.weights, relations.weights])
        np.testing.assert_allclose(shown, np.mean(heads[-2:], axis=0), atol=1e-5)
        assert len(set(objects.names)) == len(example.labels)
        for name, label in zip(objects.names, example.labels, strict=True):
            assert name.startswith(names["labels"][label])
        for name, (s, p, o) in zip(relations.names, example.relations, strict=True):
            assert name.split(" · ") == [objects.names[s], names["relations"][p], objects.names[o]]

        logits = reference.logits(image, tokens)
        logits[:, [PAD, START, UNKNOWN]] = logits[0, END] = -np.inf
        chances = np.exp(tcic_in_numpy.log_softmax(logits))
        expected = chances[range(len(tokens)), tokens]
        np.testing.assert_allclose(reading.probabilities, expected, atol=1e-5)
        expected = -np.sort(-chances)[:, :5]
        np.testing.assert_allclose(reading.candidate_probabilities, expected, atol=1e-5)
        assert reading.candidates[1][0] == captioner.schema.vocabulary.words[chances[1].argmax()]


def test_what_sets_a_theme_apart_is_found_over_the_whole_split(world, monkeypatch, tmp_path):
    # Where an image's regions share one label, as the stored ones do, every lift is 1.
    mixed = shutil.copytree(world.dataset.path, tmp_path / "mixed")
    labels = np.fromfile(mixed / "labels.bin", np.int32)
    np.random.default_rng(0).permutation(labels).tofile(mixed / "labels.bin")
    dataset, reference = Dataset(mixed), rendering(tcic_in_numpy, tcic_jax.load(world.tcic))
    lifts = {"objects": collections.defaultdict(list), "words": collections.defaultdict(list)}

    def count(kind, names, encode, *arguments):
        heads = softmaxes_of(monkeypatch, tcic_in_numpy, lambda: encode(*arguments))
        weights = np.mean(heads, axis=0)[:2, 2 : 2 + len(names)]
        lift = weights / weights.sum(axis=1, keepdims=True) * len(names)
        for name, of_themes in zip(names, lift.T, strict=True):
            lifts[kind][name].append(of_themes)

    for index in dataset.indices("val"):
        labels = [dataset.schema.names["labels"][n] for n in dataset[index].labels]
        count("objects", labels, reference.encode_image, alone(dataset[index]))
        for text in dataset.captions(index):
            count(
                "words", tokenize(text), reference.encode_caption, token_ids(dataset.schema, text)
            )

    list_any_difference(monkeypatch)
    themes = tcic_jax.explain(world.tcic, limit=3, data=mixed)._contents.runs[0].findings.themes
    assert len(themes) == 2
    for number, theme in enumerate(themes):
        for kind, seen in lifts.items():
            means = {name: np.mean(each, axis=0) for name, each in seen.items() if len(each) >= 2}
            own = {n: m[number] for n, m in means.items() if m[number] > 1.001 * m[1 - number]}
            best = [name for name in sorted(own, key=own.get, reverse=True) if own[name] > 1]
            expected = [(n, pytest.approx(own[n], abs=1e-4), len(seen[n])) for n in best]
            assert getattr(theme, kind) == expected


def test_themes_that_attend_alike_are_called_so(world, monkeypatch):
    def note(first):
        """The second theme attends evenly, and the first gives one object `first` times that."""

        def attention(model, batch):
            return jnp.ones((len(batch.features), 2, 9)).at[:, 0, 0].set(first)

        monkeypatch.setattr(theme_analysis, "_to_objects", attention)
        report = tcic_jax.explain(world.tcic)
        assert not report._contents.runs[0].findings.themes
        return " ".join(report.draw_themes().get_suptitle().split())

    assert note(1).endswith("they attend to nearly the same things.")
    assert note(100).endswith("no common object or word sets one apart.")


def test_themes_pass_over_a_caption_with_no_words(world, monkeypatch):
    """As when a caption of a new photo is only facts, and none is given."""
    list_any_difference(monkeypatch)
    captioner, examples = tcic_jax.load(world.tcic), world.dataset.examples("val")
    study = Study(captioner, _population(captioner, examples))
    readings = study.read(examples)
    empty = readings[0]._replace(caption="")
    expected = theme_analysis.analyse_themes(study, 2, readings)
    assert any(theme.words for theme in expected[0])
    found = theme_analysis.analyse_themes(study, 2, [empty, *readings])
    assert [[word.name for word in theme.words] for theme in found[0]] == [
        [word.name for word in theme.words] for theme in expected[0]
    ]


def check_sfa_reading(monkeypatch, captioner, example, reading):
    reference, tokens = (
        rendering(sfa_in_numpy, captioner),
        token_ids(example.schema, reading.caption),
    )
    assert [reading.caption] == captioner.caption([example] * 4)[:1]
    seen = softmaxes_of(monkeypatch, sfa_in_numpy, lambda: reference.logits(alone(example), tokens))
    for group, expected in zip(reading.attention, (seen[::2], seen[1::2]), strict=True):
        np.testing.assert_allclose(group.weights, expected, atol=1e-5)


def test_sfa_is_shown_under_its_own_scene_and_under_others(world, report, monkeypatch):
    captioner, examples = sfa_jax.load(world.sfa), world.dataset.examples("val")
    names, scenes = world.dataset.schema.names, np.array([e.scenes for e in examples])
    for example, found in zip(examples, report._contents.runs[1].findings.images, strict=True):
        check_sfa_reading(monkeypatch, captioner, example, found.reading)
        concepts = [names["concepts"][n] for n in example.concepts[:3]]
        assert found.reading.attention[1].names == concepts
        pairs = zip(names["scenes"], example.scenes, strict=True)
        assert found.scenes == sorted(pairs, key=lambda pair: -pair[1])

        given = {"no scene": np.ones(3) / 3}
        for scene, name in enumerate(names["scenes"]):
            alike = scenes[scenes.argmax(axis=1) == scene]
            given[name] = alike.mean(axis=0) if len(alike) else np.eye(3)[scene]
        assert dict(found.other_scenes).keys() == given.keys() - {found.scenes[0][0]}
        for name, reading in found.other_scenes:
            changed = dataclasses.replace(example, scenes=given[name])
            check_sfa_reading(monkeypatch, captioner, changed, reading)
            own = found.reading.attention[0].weights[0]
            assert np.abs(reading.attention[0].weights[0] - own).max() > 1e-4


def test_the_user_chooses_images_and_scenes_and_scores_stay_the_splits(world, report):
    dataset = world.dataset
    theirs = {i: [" ".join(tokenize(r)) for r in dataset.captions(i)] for i in range(12, 16)}
    for run in (0, 1):
        ours = {12 + n: [" ".join(tokenize(c))] for n, c in enumerate(report.captions(run))}
        assert report.scores(run) == pytest.approx(Cider().compute_score(theirs, ours)[1], abs=1e-4)
    assert len(set(report.scores(0))) > 1

    home = f"{SHORT_MARKUP}home"
    some = sfa_jax.explain(world.sfa, images=["15", dataset.file_names[13], 12], scenes=[home])
    assert some.names == [dataset.file_names[index] for index in (15, 13, 12)]
    assert some.scores() == pytest.approx([report.scores(1)[place] for place in (3, 1, 0)])
    for found in some._contents.runs[0].findings.images:
        assert [name for name, _ in found.other_scenes] == [home, "no scene"]


def test_a_report_follows_the_datasets_tokens(world, report, tmp_path):
    """The stored runs and their dataset, with each word renamed to one Chinese character."""
    words = world.dataset.schema.vocabulary.words
    character_of = dict(zip(words[4:], "一猫牛狗吃远狐草这睡开跑坐", strict=True))

    def translated(text):
        return "".join(character_of[word] for word in tokenize(text))

    def rename_words(schema):
        schema["vocabulary"]["words"][4:] = character_of.values()
        schema["vocabulary"]["tokenizer"] = {"kind": "characters"}

    def translate_references(captions):
        captions[:] = [list(map(translated, of_image)) for of_image in captions]

    folders = (world.tcic, world.sfa, world.dataset.path)
    *runs, dataset = copies = [shutil.copytree(f, tmp_path / f.name) for f in folders]
    for folder in copies:
        edit_json(folder / "assets/schema.json", rename_words)
    edit_json(dataset / "captions.json", translate_references)

    chinese = tcic_jax.explain(runs, data=dataset)
    for run, english in zip(chinese._contents.runs, report._contents.runs, strict=True):
        assert run.scores == pytest.approx(english.scores)
        for found, original in zip(run.findings.images, english.findings.images, strict=True):
            caption = translated(original.reading.caption)
            assert (found.reading.caption, found.reading.words) == (caption, list(caption))
            np.testing.assert_array_equal(
                found.reading.probabilities, original.reading.probabilities
            )


def test_a_split_without_references_has_no_scores(world, monkeypatch):
    list_any_difference(monkeypatch)
    report = tcic_jax.explain(world.tcic, "test")
    findings = report._contents.runs[0].findings
    assert report.scores() == [None] * 4
    assert "own captions" in findings.themes_note
    said = {word for caption in report.captions() for word in tokenize(caption)}
    assert {favourite.name for favourite in findings.themes[0].words} <= said


def test_ablated_models_show_what_they_have(tmp_path, monkeypatch):
    dataset = write_dataset(tmp_path / "data", without=["labels"])
    short = {"xe__steps": 1, "rl__steps": 0, "decode__beam_size": 1, "decode__batch_size": 16}
    plain = {"model__themes": 0, "model__relations": False}
    plain |= {"loss__reconstruction_weight": 0.0, "loss__alignment_weight": 0.0}
    tcic_jax.train(tiny_config("tcic", dataset, **short, **plain), tmp_path / "a" / "run")
    attended = {"model__scenes": "attended", "model__attended_scenes": 2}
    sfa = sfa_jax.train(tiny_config("sfa", dataset, **short, **attended), tmp_path / "b" / "run")
    report = tcic_jax.explain([tmp_path / "a" / "run", tmp_path / "b" / "run"])
    report.save(tmp_path / "page.html")

    transformer, scenes = report._contents.runs
    assert (transformer.name, scenes.name) == ("a/run", "b/run")
    assert not transformer.findings.themes
    (objects,) = transformer.findings.images[0].reading.attention
    assert objects.names[:2] == ["", ""]
    np.testing.assert_allclose(objects.weights.sum(axis=1), 1, atol=1e-5)
    found = scenes.findings.images[0]
    check_sfa_reading(monkeypatch, sfa, dataset.examples("val")[0], found.reading)
    assert found.reading.attention[1].names[3:] == [f"scene: {n}" for n, _ in found.scenes[:2]]


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_graph_nodes_never_overlap_and_edges_join_neighbouring_columns(pairs):
    objects, relations = lay_out(pairs)
    assert objects.keys() == {end for pair in pairs for end in pair}
    cells = sorted([*objects.values(), *relations])
    for (column, row), (next_column, next_row) in itertools.pairwise(cells):
        assert column != next_column or next_row - row >= 1
    for (subject, object_), (column, _) in zip(pairs, relations, strict=True):
        assert {abs(objects[end][0] - column) for end in (subject, object_)} == {1}


def test_a_shared_opening_pairs_with_itself():
    long, short = "a woman and a woman in red".split(), "a woman in red".split()  # noqa: SIM905
    assert align(long, short) == [(0, False), (1, False), *[(2, True)] * 3, (2, False), (3, False)]
    assert align(short, long) == [(0, False), (1, False), (5, False), (6, False)]
    assert align(long, long[:2]) == [(0, False), (1, False), *[(1, True)] * 5]


def test_words_are_paired_across_a_change_of_length():
    short, long = ["a", "boy", "runs"], ["a", "group", "of", "people", "runs", "away"]
    assert align(short, long) == [(0, False), (1, True), (4, False)]
    assert align(long, short) == [(0, False), *[(1, True)] * 3, (2, False), (2, True)]
