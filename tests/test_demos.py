"""Each paper's idea does its job, on the synthetic toy world's held-out images."""

import os

import pytest

from input_pipeline import Dataset
from input_pipeline.text.tokenizer import tokenize
from input_pipeline.toy import ANIMALS_OF_SCENE, VERB_OF_PREDICATE
from tests.support import PACKAGES, finish, start_python

ANIMALS = {animal for animals in ANIMALS_OF_SCENE.values() for animal in animals}


def share_right(family, workdir, words, *flags):
    """How often a test caption holds, of `words`, just the one that its reference holds."""
    # These train for real, so they want the compiler's optimisations.
    optimised = os.environ["XLA_FLAGS"].replace("--xla_backend_optimization_level=0", "")
    command = ["-m", f"{family}_jax.main", "--config", f"{family}_demo", "--workdir", workdir]
    output, _ = finish(start_python(*command, *flags, XLA_FLAGS=optimised))
    assert "synthetic" in output
    assert "CIDEr" in output
    dataset = Dataset(workdir / "synthetic_data")
    captions = PACKAGES[family].load(workdir).caption(dataset.examples("test"))
    right = [
        words & set(tokenize(caption)) == words & set(tokenize(dataset.captions(index)[0]))
        for caption, index in zip(captions, dataset.indices("test"), strict=True)
    ]
    return sum(right) / len(right)


@pytest.mark.parametrize(
    ("family", "words", "switch"),
    [
        ("tcic", set(VERB_OF_PREDICATE.values()), "--config.model.relations=false"),
        ("sfa", ANIMALS, "--config.model.scenes=none"),
    ],
    ids=["tcic", "sfa"],
)
def test_the_idea_is_needed_and_works(tmp_path, family, words, switch):
    with_idea = share_right(family, tmp_path / "on", words)
    without = share_right(family, tmp_path / "off", words, switch, "--config.data.loader=numpy")
    print(f"{family}: {with_idea:.1%} right, and {without:.1%} with {switch}")
    assert with_idea >= 0.9
    assert without <= with_idea - 0.25
