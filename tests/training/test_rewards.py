"""Rewards that are mixed, traced or written in Python."""

import dataclasses

import jax
import numpy as np
import pytest

import sfa_jax
from caption_core import NgramTable, cider_reward
from caption_core.cider.bleu import bleu_4
from caption_core.training.rewards import make_reward
from input_pipeline import UserError
from input_pipeline.text.vocabulary import END
from tests.support import read_log, tiny_config


@pytest.fixture(scope="module")
def case(tiny_dataset):
    """26 images in 32 rows. Each one's two captions are "a dog" and "a cat sits"."""
    batch = next(tiny_dataset.batches(batch_size=32, stage="rl", buckets=1, loader="numpy"))
    encode = tiny_dataset.schema.vocabulary.encode
    written = [[*encode(["a", "dog"]), END, 0], [*encode(["a", "cat", "sits"]), END]]
    captions = np.array(written, np.int32) * batch.image_mask[:, None, None]
    return captions, batch, NgramTable.from_dataset(tiny_dataset)


def rewards(dataset, case, own=None, **weights):
    config = sfa_jax.get_config()
    config.rl.reward.update(weights)
    reward = make_reward(config, dataclasses.replace(sfa_jax.FAMILY, reward=own), dataset.schema)
    return np.asarray(jax.jit(reward)(*case))[:26]


def test_the_built_in_rewards_mix_by_weight(tiny_dataset, case):
    captions, batch, table = case
    cider = np.asarray(jax.jit(cider_reward)(captions, batch, table))[:26]
    bleu = np.asarray(jax.jit(bleu_4, static_argnums=2)(captions, batch.references, True))[:26]
    usual = np.array(
        [[np.mean([n for n in row if n])] for row in (batch.references[:26] > 0).sum(-1)]
    )
    expected = 0.5 * cider + 2 * bleu - 3 * np.abs([2, 3] - usual) / usual
    found = rewards(tiny_dataset, case, cider=0.5, bleu4=2.0, length=3.0)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert min(cider.max(), bleu.max()) > 0.5
    with pytest.raises(UserError, match="Every weight"):
        rewards(tiny_dataset, case, cider=0.0)


def test_a_python_reward_gets_each_caption_with_its_own_references(tiny_dataset, case):
    def exact(captions, references):
        assert len(captions) == 52
        return [text in its for text, its in zip(captions, references, strict=True)]

    animals = [tiny_dataset.schema.vocabulary.words[i] for i in case[1].references[:26, 0, 1]]
    expected = [[animal == "dog", animal == "cat"] for animal in animals]
    np.testing.assert_array_equal(rewards(tiny_dataset, case, exact), expected)


def test_rl_raises_a_reward_of_ones_own_traced_or_in_python(sfa_run, tiny_dataset, tmp_path):
    def traced(captions, batch, schema):
        return (captions == schema.vocabulary.encode(["sits"])[0]).any(axis=-1)

    def in_python(captions):
        return ["sits" in caption.split() for caption in captions]

    logs = []
    for reward in (traced, in_python):
        config = tiny_config("sfa", tiny_dataset, init_from=str(sfa_run), xe__steps=0)
        config.rl.update(steps=15, learning_rate=0.03, samples=4, baseline="leave_one_out")
        records, family = [], dataclasses.replace(sfa_jax.FAMILY, reward=reward)
        run = tmp_path / reward.__name__
        sfa_jax.train(config, run, family=family, callbacks=[records.append])
        assert len(records) == len(read_log(run))
        assert all(
            line.items() <= r.items() for line, r in zip(read_log(run), records, strict=True)
        )
        logs.append([record["reward"] for record in records if "reward" in record])
    assert logs[0] == pytest.approx(logs[1], abs=1e-5)
    assert logs[0][0] < 0.5 < 0.8 < logs[0][-1]


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        (lambda captions, refs: 0, "argument 'refs'"),
        (lambda captions, references: 1.0, "one number for each caption"),
        (lambda captions, batch: captions, r"must give \[images, captions\]"),
    ],
)
def test_a_wrong_reward_is_refused_before_xe(tiny_dataset, tmp_path, reward, cause):
    family = dataclasses.replace(sfa_jax.FAMILY, reward=reward)
    with pytest.raises(UserError, match=cause):
        sfa_jax.train(tiny_config("sfa", tiny_dataset), tmp_path, family=family)
    assert not (tmp_path / "checkpoints").exists()
