"""What each theme attends to, over a whole split or all the new photos (after §5.2).

A node's lift is the theme's attention to it, averaged over heads and layers, divided by the mean
of that over the image's objects, or the caption's words. Counting links, as the paper does, puts
the commonest names at the top of every theme's list.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Float

from caption_core.introspection.findings import Favourite, Reading, Theme
from caption_core.introspection.study import Study
from input_pipeline import Batch
from input_pipeline.text.vocabulary import UNKNOWN
from tcic_jax.model import TCIC

_FAVOURITES = 8
_REGIONS = 8
# The mean of fewer sightings is mostly noise. A small split settles for its commonest names.
_MIN_SEEN = 10
# Themes that place less of their attention than this unlike the mean theme are called alike.
_LEAST_DIFFERENCE = 0.1


def theme_name(theme: int) -> str:
    return f"theme {theme + 1}"


def analyse_themes(
    study: Study, themes: int, readings: Sequence[Reading]
) -> tuple[list[Theme], str, str]:
    """The themes, a note on how to read them, and a warning if they hardly differ."""
    population, loss = study.population, study.captioner.config.loss
    objects, regions, difference = _survey_objects(study, themes)
    words = _Tally(study.captioner.schema.vocabulary.known_words, themes)
    note = (
        f"What each theme attends to in the encoder, over all {population.size:,} "
        f"{population.name}. A figure of 2 means twice an even share of its attention."
    )
    if not population.schema.count("labels"):
        note += " The dataset has no labels, so objects are only pictured."
    if loss.reconstruction_weight or loss.alignment_weight:
        note += f" Words are those of {_survey_words(study, readings, words)}."
    else:
        note += " This run never trained its themes on captions, so they have no words."
    warning = ""
    if themes > 1 and difference < _LEAST_DIFFERENCE:
        warning = (
            f"These themes hardly differ: on average, a theme places only {difference:.1%} of its "
            "attention to objects unlike the others. Read little into their lists."
        )
    found = [
        Theme(theme_name(n), objects.favourites(n), words.favourites(n), regions[n])
        for n in range(themes)
    ]
    return found, note, warning


class _Tally:
    """Each name's summed lift for each theme, and how often it was seen."""

    def __init__(self, names: Sequence[str], themes: int) -> None:
        self._names = names
        self._lift, self._seen = np.zeros((len(names), themes)), np.zeros(len(names), int)

    def add(self, indices: np.ndarray, lift: Float[np.ndarray, "themes n"]) -> None:
        np.add.at(self._lift, indices, lift.T)
        np.add.at(self._seen, indices, 1)

    def favourites(self, theme: int) -> list[Favourite]:
        enough = np.sort(self._seen)[-_FAVOURITES:].min(initial=_MIN_SEEN)
        seen = np.flatnonzero(self._seen >= max(1, enough))
        lift = self._lift[seen, theme] / self._seen[seen]
        best = np.argsort(-lift, kind="stable")[:_FAVOURITES]
        return [
            Favourite(self._names[seen[n]], float(lift[n]), int(self._seen[seen[n]])) for n in best
        ]


def _survey_objects(study: Study, themes: int) -> tuple[_Tally, list[list[tuple[int, int]]], float]:
    """The labels' tally, each theme's favourite regions among the images that are shown, and the
    mean total variation distance of a theme's attention from that of the mean theme."""
    tally = _Tally(study.population.schema.names.get("labels", ()), themes)
    examples, best, differences = study.population.examples(), [], []
    for example, weights in zip(examples, study.run_model(_to_objects, examples), strict=True):
        lift = _lift(weights[:, : len(example.features)])
        best.append((lift.max(axis=1), lift.argmax(axis=1)))
        differences.append(np.abs(lift - lift.mean(axis=0)).mean() / 2)
        if example.labels is not None:
            tally.add(example.labels, lift)
    peaks, regions = np.stack([best[place] for place in study.population.shown], axis=-1)
    places = np.argsort(-peaks, kind="stable")[:, :_REGIONS].tolist()
    favourites = [[(p, int(regions[n, p])) for p in places[n]] for n in range(themes)]
    return tally, favourites, float(np.mean(differences))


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
        known = np.not_equal(row, UNKNOWN)
        tally.add(np.array(row)[known], _lift(weights[:, : len(row)])[:, known])
    return source


def _to_objects(model: TCIC, batch: Batch) -> Float[Array, "B themes N+R"]:
    return model.theme_attention(batch).mean(axis=1)[..., model.config.themes :]


def _to_words(model: TCIC, captions: Array) -> Float[Array, "n themes T"]:
    return model.theme_attention_to_words(captions).mean(axis=1)[..., model.config.themes :]


def _lift(weights: Float[np.ndarray, "themes n"]) -> Float[np.ndarray, "themes n"]:
    return weights / np.maximum(weights.mean(axis=1, keepdims=True), 1e-30)
