"""Each paper's idea does its job, on the synthetic toy world's held-out images."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from caption_core import TrainState, loss_scaling, make_xe_step, with_weights
from input_pipeline import Example
from input_pipeline.building.build import build_dataset
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures
from input_pipeline.toy import ANIMALS_OF_SCENE, VERB_OF_PREDICATE, build_toy_world
from tests.support import PACKAGES

ANIMALS = [animal for animals in ANIMALS_OF_SCENE.values() for animal in animals]
GROUPS = {"alone": 1, "trio": 3, "herd": 9}
SMALLER = {
    "tcic": {"width": 32, "feed_forward": 32, "heads": 2, "encoder_layers": 1, "themes": 2},
    "sfa": {"hidden_size": 48, "embedding_size": 16, "attention_size": 32, "concepts": 0},
}


@pytest.fixture(scope="module")
def toy_world(tmp_path_factory):
    return build_toy_world(tmp_path_factory.mktemp("toy") / "world")


@pytest.fixture(scope="module")
def herds(tmp_path_factory):
    """Animals that are all alike, and a word for the group, which none of them shows."""
    random, entries = np.random.default_rng(0), []
    for number, split in enumerate(["train"] * 400 + ["test"] * 200):
        kind, (group, count) = random.integers(4), list(GROUPS.items())[number % len(GROUPS)]
        caption = f"{group} {ANIMALS[kind]}"
        animals = Example(np.eye(4)[[kind] * count], np.tile([0, 0, 1.0, 1], (count, 1)))
        image = CaptionedImage(number, f"synthetic_{number}", split, (caption,))
        entries.append(ImageFeatures(image, animals, size=None))
    sources = {"features": {"name": "herds"}, "boxes": {"name": "herds"}}
    features, path = FeatureStream("herds", entries, sources, {}), tmp_path_factory.mktemp("toy")
    return build_dataset(path / "herds", [e.image for e in entries], features, synthetic=True)


def share_right(name, dataset, words, steps, dtype="float32", **switch):
    """How often the model, given a test caption up to one of `words`, goes on with that one."""
    family, config = PACKAGES[name].FAMILY, PACKAGES[name].get_config(f"{name}_demo")
    config.model.update(SMALLER[name] | switch, dropout=0.0)
    if switch.get("themes") == 0:
        config.loss.update(reconstruction_weight=0.0, alignment_weight=0.0)
    config.dtype = dtype
    options = {"captions_per_image": 1, "buckets": 1, "loader": "numpy"}
    model = family.build_model(config, dataset.schema, nnx.Rngs(0))
    optimizer = optax.adam(optax.warmup_cosine_decay_schedule(0, 1.5e-2, 20, 2 * steps))
    if dtype == "float16":
        optimizer = optax.chain(loss_scaling(), optimizer)
    step = jax.jit(make_xe_step(model, family.objective(config), optimizer))
    state = TrainState.create(model, optimizer, jax.random.key(0))
    for batch in dataset.batches(batch_size=32, stop_step=steps, **options):
        state, _ = step(state, batch)

    batch = next(dataset.batches("test", batch_size=200, **options))
    logits = jax.jit(lambda weights: with_weights(model, weights)(batch))(state.weights)
    ids = np.array(dataset.schema.vocabulary.encode(words))
    places = np.isin(batch.captions, ids)
    assert places.sum() == 200
    return (ids[np.asarray(logits)[places][:, ids].argmax(-1)] == batch.captions[places]).mean()


ideas = pytest.mark.parametrize(
    ("family", "words", "steps", "switch"),
    [
        ("tcic", list(VERB_OF_PREDICATE.values()), 120, {"relations": False}),
        ("sfa", ANIMALS, 300, {"scenes": "none"}),
    ],
    ids=["graph", "scene"],
)


@ideas
def test_the_idea_is_needed_and_works(toy_world, family, words, steps, switch):
    with_idea = share_right(family, toy_world, words, steps)
    without = share_right(family, toy_world, words, steps, **switch)
    print(f"{family}: {with_idea:.1%} right, and {without:.1%} with {switch}")
    assert with_idea >= 0.9
    assert without <= 0.6  # the words before it, such as the animal's colour, give a hint


def test_themes_see_what_no_object_shows(herds):
    """Attention is a mean, and so blind to how many. Beside themes, the objects' share tells."""
    with_themes = share_right("tcic", herds, list(GROUPS), 300, relations=False)
    without = share_right("tcic", herds, list(GROUPS), 300, relations=False, themes=0)
    print(f"tcic: {with_themes:.1%} right, and {without:.1%} with no themes")
    assert with_themes >= 0.9
    assert without <= 0.4


@pytest.mark.extras
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@ideas
def test_half_precision_learns_it_too(toy_world, family, words, steps, switch, dtype):
    right = share_right(family, toy_world, words, steps, dtype)
    print(f"{family} in {dtype}: {right:.1%} right")
    assert right >= 0.9
