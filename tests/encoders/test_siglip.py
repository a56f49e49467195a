"""The Flax SigLIP, tiny and with random weights, against the same sums in NumPy."""

import collections
import json
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from input_pipeline import UserError
from input_pipeline.encoders import placement, pretrained, siglip_encoder
from input_pipeline.encoders.loading import load_encoder
from input_pipeline.encoders.placement import Placement, fastest_dtype
from input_pipeline.encoders.siglip_encoder import SiglipEncoder
from input_pipeline.encoders.siglip_files import SiglipFiles
from tests.encoders import by_hand
from tests.encoders.tiny import LENGTH, SIDE, random_weights
from tests.support import finish, start_python

PIXELS = np.random.default_rng(0).integers(0, 256, (3, SIDE, SIDE, 3), np.uint8)
_CORNERS = [(0, 0, 32, 32), (3, 9, 21, 14), (16, 0, 32, 16), (29, 30, 30, 31)]
BOXES = np.float32([np.roll(_CORNERS, photo, axis=0) for photo in range(3)]) / SIDE
TEXTS = ["a red dog", "", "two cats, é"]
pytestmark = pytest.mark.usefixtures("in_float32")


def expected(**options):
    return [by_hand.photo_features(*seen, **options) for seen in zip(PIXELS, BOXES, strict=True)]


def save_weights(folder, weights, name="model.safetensors"):
    safetensors.numpy.save_file(weights, folder / name)


def edit_config(folder, change):
    path = folder / "config.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_boxes_and_texts_get_the_embeddings_that_numpy_gives(tiny):
    encoder = load_encoder(tiny)
    np.testing.assert_allclose(encoder.encode(PIXELS, BOXES), expected(), atol=2e-5)
    texts = [by_hand.text_embedding(tiny, text) for text in TEXTS]
    np.testing.assert_allclose(encoder.text.embed([t.upper() for t in TEXTS]), texts, atol=2e-5)
    assert encoder.text.logit_scale == pytest.approx(np.exp(by_hand.W["logit_scale"][0]))


@pytest.mark.parametrize("as_on_cpu", [True, False])
@pytest.mark.parametrize(("dtype", "error"), [(jnp.bfloat16, 0.1), (jnp.float16, 0.01)])
def test_half_precision_changes_only_the_rounding(tiny, dtype, error, as_on_cpu, monkeypatch):
    monkeypatch.setattr("input_pipeline.encoders.siglip.on_cpu", lambda: as_on_cpu)
    with jax.disable_jit(not as_on_cpu):  # or the CPU's trace would be used again
        features = SiglipEncoder(tiny, Placement(dtype=dtype)).encode(PIXELS, BOXES)
    assert features.dtype == np.float32
    assert error / 100 < np.abs(np.asarray(features) - expected()).max() < error


@pytest.mark.parametrize(("has_bfloat16", "of_cpu"), [(False, jnp.float32), (True, jnp.bfloat16)])
def test_each_kind_of_device_gets_its_fastest_type(has_bfloat16, of_cpu, monkeypatch):
    def dtype(platform, **facts):
        return fastest_dtype(types.SimpleNamespace(platform=platform, **facts))

    monkeypatch.setattr(placement, "cpu_has_bfloat16", lambda: has_bfloat16)
    assert dtype("cpu") == dtype("tpu") == jnp.float32  # as JAX is told to here
    with jax.default_matmul_precision(None):
        cards = [dtype("gpu", compute_capability=each) for each in ("6.0", "7.5", "8.0", "12.0")]
        assert cards == [jnp.float32, jnp.float16, jnp.bfloat16, jnp.bfloat16]
        assert [dtype("cpu"), dtype("tpu")] == [of_cpu, jnp.bfloat16]


def test_several_devices_share_a_batch_with_no_pytorch(tiny, tmp_path):
    np.savez(tmp_path / "in.npz", pixels=PIXELS, boxes=BOXES)
    program = """if True:
        import sys, pathlib, jax, numpy as np
        jax.config.update("jax_num_cpu_devices", 2)
        from input_pipeline.encoders.loading import load_encoder
        folder = pathlib.Path(sys.argv[1])
        encoder, inputs = load_encoder(folder / "tiny"), np.load(folder / "in.npz")
        np.save(folder / "out.npy", encoder.encode(**inputs))
        even = encoder.encode(**{name: x[[0, 1, 2, 0]] for name, x in inputs.items()})
        print([len(shard.data) for shard in even.addressable_shards], encoder.device)
        assert not {"torch", "transformers"} & set(sys.modules)
    """
    assert finish(start_python("-c", program, tmp_path))[0].strip() == "[2, 2] 2 x cpu"
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected(), atol=2e-5)


def test_batches_are_padded_little_and_to_few_sizes(monkeypatch):
    sizes = []
    monkeypatch.setattr(placement, "apply", lambda _, x: sizes.append(len(x)) or x)
    for rows in (1, 2, 3, 4, 5, 8, 100):
        assert Placement().run(None, np.arange(rows)).tolist() == list(range(rows))
    assert sizes == [1, 2, 4, 4, 8, 8, 104]


def test_a_full_device_names_the_cure(tiny, monkeypatch):
    def fail(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes")

    monkeypatch.setattr(placement, "apply", fail)
    with pytest.raises(UserError, match="Lower --batch-size"):
        load_encoder(tiny).encode(PIXELS, BOXES)


def test_a_vision_tower_alone_is_read_from_shards(tiny):
    weights = {
        k.removeprefix("vision_model."): v for k, v in random_weights().items() if "vis" in k
    }
    file_of = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(weights)}
    (tiny / "model.safetensors").unlink()
    for file in set(file_of.values()):
        save_weights(tiny, {k: v for k, v in weights.items() if file_of[k] == file}, file)
    (tiny / "model.safetensors.index.json").write_text(json.dumps({"weight_map": file_of}))
    edit_config(tiny, lambda c: c["vision_config"] | {"model_type": "siglip_vision_model"})
    encoder = load_encoder(tiny)
    assert encoder.text is None
    np.testing.assert_allclose(encoder.encode(PIXELS, BOXES), expected(), atol=2e-5)


def test_a_classifier_is_pooled_by_the_mean_that_it_was_tuned_on(tiny):
    weights = {name: values for name, values in random_weights().items() if "vision" in name}
    save_weights(tiny, weights | {"classifier.weight": np.zeros((2, 16), np.float32)})
    encoder = load_encoder(tiny)
    assert encoder.text is None
    np.testing.assert_allclose(encoder.encode(PIXELS, BOXES), expected(by_mean=True), atol=2e-5)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("cut", "model.safetensors: "),
        ("deeper", "no weights for vision_model.encoder.layers.2"),
        ("wider", "mlp.fc[12].[a-z]+ is not of the size"),
        ("shallower", "more layers than config.json gives"),
    ],
)
def test_files_that_do_not_agree_are_refused(tiny, damage, cause):
    changes = {
        "deeper": {"num_hidden_layers": 3},
        "shallower": {"num_hidden_layers": 1},
        "wider": {"intermediate_size": 64},
    }
    edit_config(tiny, lambda c: c | {"vision_config": c["vision_config"] | changes.get(damage, {})})
    if damage == "cut":
        (weights := tiny / "model.safetensors").write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match=cause):
        load_encoder(tiny).encode(PIXELS, BOXES)


def test_names_are_embedded_once_and_a_cache_that_cannot_be_made_stops_nothing(tiny, monkeypatch):
    blocked, cache = tiny / "config.json" / "assets", tiny / "assets"
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(blocked))
    first = load_encoder(tiny).text.embed_names(TEXTS, "things")
    np.testing.assert_allclose(first[0], by_hand.text_embedding(tiny, TEXTS[0]), atol=2e-5)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(cache))
    load_encoder(tiny).text.embed_names(TEXTS, "things")
    monkeypatch.delattr(SiglipFiles, "text_tower")
    np.testing.assert_array_equal(load_encoder(tiny).text.embed_names(TEXTS, "things"), first)


def test_short_words_are_abridged_by_a_known_encoder_and_names_never(tiny, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tiny / "assets"))
    words, places = ["red", "two blue cats", "dog"], (4, 9, 17, LENGTH - 1)
    prompts = [f"a photo of {word}." for word in words]
    exact = np.array([by_hand.text_embedding(tiny, prompt) for prompt in prompts])
    np.testing.assert_allclose(load_encoder(tiny).text.embed_words(words), exact, atol=2e-5)

    states = collections.defaultdict(list)
    for word in ("dog", "red"):
        by_hand.text_embedding(tiny, f"a photo of {word}.", lambda at, x: states[at].append(x) or x)
    is_own = np.isin(np.arange(LENGTH), places)[:, None]
    first, last = (
        by_hand.text_embedding(tiny, text, lambda at, x: np.where(is_own, x, sum(states[at]) / 2))
        for text in prompts[::2]
    )
    assert np.abs(first - exact[0]).max() > 1e-3

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tiny / "other assets"))
    monkeypatch.setitem(siglip_encoder._TELLING_PLACES, pretrained.digest(tiny)[:12], places)
    monkeypatch.setattr(siglip_encoder, "_SAMPLE_WORDS", "dog red")
    text = load_encoder(tiny).text
    np.testing.assert_allclose(text.embed_words(words), [first, exact[1], last], atol=2e-5)
    np.testing.assert_allclose(text.embed_names(prompts, "things"), exact, atol=2e-5)


def test_names_embedded_in_half_precision_do_not_serve_in_full(tiny, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tiny / "assets"))
    rough, exact = (
        SiglipEncoder(tiny, Placement(dtype=dtype)).text.embed_names(TEXTS, "things")
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    np.testing.assert_allclose(exact[0], by_hand.text_embedding(tiny, TEXTS[0]), atol=2e-5)
    assert np.abs(rough - exact).max() > 1e-4


def test_only_another_kind_of_model_asks_for_pytorch(tiny, monkeypatch):
    monkeypatch.setattr(pretrained, "_EXTRA", ("a_package_that_is_not_installed",))
    assert load_encoder(pretrained.Pretrained.find(str(tiny)).folder("encoder")).side == SIDE
    edit_config(tiny, lambda config: config | {"model_type": "dinov2"})
    with pytest.raises(UserError, match=r"not a SigLIP.*\[photos\]"):
        load_encoder(tiny)
