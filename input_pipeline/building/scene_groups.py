"""Scenes that suit a collection: Places' names, or groups of its photos, named by its captions."""

import collections
from collections.abc import Collection, Sequence

import numpy as np

from input_pipeline.photos.clusters import MAX_PHOTOS, Clusters

# How much more often than by chance a photo's captions must mention its likeliest place.
_LEAST_AGREEMENT = 0.05
_WORDS_IN_A_NAME = 3


def suit(scenes: np.ndarray, names: Sequence[str], words: Sequence[Collection[str]]) -> bool:
    """Whether photos' `words` mention their likeliest scene clearly more often than by chance."""
    parts = [set(name.replace("_", " ").split()) for name in names]
    likeliest, lowered = scenes.argmax(axis=1), [{w.lower() for w in own} for own in words]
    shuffled = np.random.default_rng(0).permutation(likeliest)
    own, by_chance = (
        np.mean([not parts[scene].isdisjoint(its) for scene, its in zip(of, lowered, strict=True)])
        for of in (likeliest, shuffled)
    )
    return bool(own - by_chance >= _LEAST_AGREEMENT)


def find_groups(
    wholes: np.ndarray, words: Sequence[Collection[str]]
) -> tuple[Clusters, tuple[str, ...]]:
    """From the training photos' features [photos, F] and content words."""
    clusters = Clusters.fit(wholes[:: -(-len(wholes) // MAX_PHOTOS), None], ["scenes"])
    group_of = np.array([clusters.assign(whole[None], "scenes").argmax() for whole in wholes])
    overall = collections.Counter(word for own in words for word in own)
    names: list[str] = []
    for group, numbered in enumerate(clusters.names["scenes"]):
        members = np.flatnonzero(group_of == group).tolist()
        counts = collections.Counter(word for member in members for word in words[member])
        # Common in the group, and rare outside it. A word of one photo would give that away.
        typical = {word: n * n / overall[word] for word, n in sorted(counts.items()) if n > 1}
        name = " ".join(sorted(typical, key=lambda word: -typical[word])[:_WORDS_IN_A_NAME])
        names.append(f"{name} {group + 1}" if name in names else name or numbered)
    return clusters, tuple(names)
