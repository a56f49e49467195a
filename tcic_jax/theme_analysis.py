"""What sets each theme apart, over a whole split or all the new photos (after §5.2).

A node's lift is the theme's attention to it, averaged over heads and layers, divided by the mean
of that over the image's objects, or the caption's words. Counting links, as the paper does, puts
the commonest names at the top of every theme's list.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Float

from caption_core.introspection.findings import Favourite, Reading, Theme
from caption_core.introspection.study import Study
from caption_core.report.names import is_name
from input_pipeline import Batch
from input_pipeline.text.vocabulary import UNKNOWN
from tcic_jax.model import TCIC

_FAVOURITES = 8
_MIN_SEEN = 10  # the mean of fewer sightings is mostly noise
_LEAST_RATIO = 1.5  # of a name's lift to its mean over the other themes, to set a theme apart
# Themes that place less of their attention than this unlike the mean theme are called alike.
_LEAST_DIFFERENCE = 0.1


def theme_name(theme: int) -> str:
    return f"theme {theme + 1}"


def analyse_themes(
    study: Study, themes: int, readings: Sequence[Reading]
) -> tuple[list[Theme], str]:
    """The themes that something sets apart, and how to read them or that they say nothing."""
    population, loss = study.population, study.captioner.config.loss
    over = f"over all {len(population.indices):,} {population.name}"
    objects, difference = _survey_objects(study, themes)
    if themes > 1 and difference < _LEAST_DIFFERENCE:
        return [], f"These themes say nothing: {over}, they attend to nearly the same things."
    words = _Tally(study.captioner.schema.vocabulary.known_words, themes)
    note = (
        f"What a theme attends to at least {_LEAST_RATIO} times as much as the others do on "
        f"average, {over}. A figure of 2 means twice an even share of its attention. A theme with "
        "nothing of its own is left out."
    )
    if loss.reconstruction_weight or loss.alignment_weight:
        note += f" Words are those of {_survey_words(study, readings, words)}."
    found = [Theme(theme_name(n), objects.apart(n), words.apart(n)) for n in range(themes)]
    if found := [theme for theme in found if theme.objects or theme.words]:
        return found, note
    return [], f"These themes say nothing: {over}, no common object or word sets one apart."


class _Tally:
    """Each name's summed lift for each theme, and how often it was seen."""

    def __init__(self, names: Sequence[str], themes: int) -> None:
        self._names = names
        self._lift, self._seen = np.zeros((len(names), themes)), np.zeros(len(names), int)

    def add(self, indices: np.ndarray, lift: Float[np.ndarray, "themes n"]) -> None:
        np.add.at(self._lift, indices, lift.T)
        np.add.at(self._seen, indices, 1)

    def apart(self, theme: int) -> list[Favourite]:
        lifts = self._lift / np.maximum(self._seen, 1)[:, None]
        own = lifts[:, theme]
        others = (lifts.sum(axis=1) - own) / max(lifts.shape[1] - 1, 1)
        kept = (self._seen >= _MIN_SEEN) & (own > np.maximum(1, _LEAST_RATIO * others))
        best = [n for n in np.argsort(-own, kind="stable") if kept[n]][:_FAVOURITES]
        return [Favourite(self._names[n], float(own[n]), int(self._seen[n])) for n in best]


def _survey_objects(study: Study, themes: int) -> tuple[_Tally, float]:
    """The labels' tally, and a theme's mean total variation distance from the mean theme."""
    labels = study.population.schema.names.get("labels", ())
    tally, named = _Tally(labels, themes), np.array([is_name(label) for label in labels])
    examples, differences = study.population.examples(), []
    for example, weights in zip(examples, study.run_model(_to_objects, examples), strict=True):
        lift = _lift(weights[:, : len(example.features)])
        differences.append(np.abs(lift - lift.mean(axis=0)).mean() / 2)
        if example.labels is not None:
            kept = named[example.labels]
            tally.add(example.labels[kept], lift[:, kept])
    return tally, float(np.mean(differences))


def _survey_words(study: Study, readings: Sequence[Reading], tally: _Tally) -> str:
    """Fills the tally, and says from which captions."""
    captions, captioner = study.population.references, study.captioner
    source = "the reference captions" if captions else "the model's own captions"
    # By spelling: another dataset may number its words otherwise.
    vocabulary = captioner.schema.vocabulary
    tokens = [
        vocabulary.encode_known(vocabulary.tokenize(text)[: captioner.config.data.max_words])
        for text in captions or [reading.caption for reading in readings]
    ]
    for row, weights in zip(tokens, study.run_on_captions(_to_words, tokens), strict=True):
        if row:  # a caption of nothing but facts is empty where they are missing
            known = np.not_equal(row, UNKNOWN)
            tally.add(np.array(row)[known], _lift(weights[:, : len(row)])[:, known])
    return source


def _to_objects(model: TCIC, batch: Batch) -> Float[Array, "B themes N+R"]:
    return model.theme_attention(batch).mean(axis=1)[..., model.config.themes :]


def _to_words(model: TCIC, captions: Array) -> Float[Array, "n themes T"]:
    return model.theme_attention_to_words(captions).mean(axis=1)[..., model.config.themes :]


def _lift(weights: Float[np.ndarray, "themes n"]) -> Float[np.ndarray, "themes n"]:
    return weights / np.maximum(weights.mean(axis=1, keepdims=True), 1e-30)
