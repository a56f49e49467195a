import jax
import numpy as np
from flax import nnx

from input_pipeline.encoders.merging import merging_block
from input_pipeline.encoders.siglip import Block, TowerConfig
from tests.support import relative_error

SIDE, WIDTH = 5, 12


def random_block(random):
    block = Block(TowerConfig(WIDTH, 20, 1, 3), "float32")
    nnx.update(
        block, jax.tree.map(lambda x: np.float32(random.normal(0, 0.5, x.shape)), nnx.state(block))
    )
    return block


def with_means_in_place(x):
    """Each patch becomes the mean of its group, which is found pair by pair."""
    white, black = ([n for n in range(SIDE**2) if n % 2 == colour] for colour in (0, 1))
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    pairs = [max((unit[b] @ unit[w], b, w) for w in white) for b in black]
    group = np.arange(len(x))
    for _, b, w in sorted(pairs)[-(len(x) // 4) :]:
        group[b] = w
    return np.array([x[group == own].mean(axis=0) for own in group])


def test_it_is_the_whole_block_on_each_groups_mean():
    random = np.random.default_rng(0)
    block, photos = random_block(random), random.normal(size=(2, SIDE**2, WIDTH))
    found = merging_block(block, photos)
    for x, merged in zip(photos, found, strict=True):
        means = with_means_in_place(np.asarray(block.attention_norm(x)))[None]
        x = x + block.attention(means, means)[0]
        x = x + block.mlp(with_means_in_place(np.asarray(block.mlp_norm(x))))
        assert relative_error(merged, x) < 1e-4


def test_a_blank_background_costs_nothing():
    random = np.random.default_rng(1)
    block, x = random_block(random), random.normal(size=(1, SIDE**2, WIDTH))
    assert relative_error(merging_block(block, x), block(x)) > 0.01
    x[:, :15] = x[:, :1]
    assert relative_error(merging_block(block, x), block(x)) < 1e-4


def test_many_places_are_attended_to_a_head_at_a_time_with_the_same_result(monkeypatch):
    random = np.random.default_rng(2)
    block, x = random_block(random), np.float32(random.normal(size=(2, 7, WIDTH)))
    bias = np.float32(random.normal(size=(2, 1, 1, 7)))
    at_once = block.attention(x, x, bias)
    monkeypatch.setattr("input_pipeline.encoders.siglip._MANY_PLACES", 6)
    assert relative_error(block.attention(x, x, bias), at_once) < 1e-5
