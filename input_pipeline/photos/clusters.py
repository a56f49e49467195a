"""Scenes and region labels for an encoder that cannot name them: clusters of its features.

Their centres lie in the feature file, and then among the assets of each dataset and run that comes
from it. The extractor holds their digest.
"""

import dataclasses
import functools
import hashlib
import io
import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import Location, write_whole
from input_pipeline.photos.naming import cell_labels, scene_probabilities
from input_pipeline.readers.records import FIXED_LABELS

_COUNTS = {"scenes": 32, "labels": 64}  # or fewer, where there are few photos
MAX_PHOTOS = 2048  # that the centres are found from
_NOUNS = {"scenes": "scene", "labels": "region"}
_LEAST_SIZE = 4
_ITERATIONS = 20
_LOGIT_SCALE = 20.0  # of cosines, which leaves a photo between two scenes with some of each


@dataclasses.dataclass(frozen=True)
class Clusters:
    """For "scenes", "labels" or both: the features' mean, and then the centres' directions."""

    tables: Mapping[str, np.ndarray]

    @classmethod
    def fit(cls, photos: Iterable[np.ndarray], fields: Iterable[str]) -> "Clusters":
        """From each photo's features, whose first row is the whole photo's."""
        features = list(photos)
        rows = {"scenes": slice(1), "labels": slice(1, None)}
        points = {field: np.concatenate([f[rows[field]] for f in features]) for field in fields}
        return cls({field: _table(points[field], _COUNTS[field]) for field in points})

    @functools.cached_property
    def digest(self) -> str:
        content = b"".join(f.encode() + self.tables[f].tobytes() for f in sorted(self.tables))
        return hashlib.sha256(content).hexdigest()[:16]

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        names = {
            field: tuple(f"{_NOUNS[field]} cluster {n}" for n in range(1, len(table)))
            for field, table in self.tables.items()
        }
        return names | ({"labels": (*FIXED_LABELS, *names["labels"])} if "labels" in names else {})

    def assign(self, features: np.ndarray, field: str) -> np.ndarray:
        """A photo's "scenes" or "labels", from its features as they are stored."""
        cosines = _cosines(features, self.tables[field])
        if field == "labels":
            return cell_labels(cosines[1:])
        return scene_probabilities(_LOGIT_SCALE * cosines[0])

    @property
    def assets(self) -> dict[str, bytes]:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **self.tables)
        return {_asset_name(self.digest): content.getvalue()}

    def save(self, folder: Location) -> None:
        (folder / ASSETS_FOLDER).mkdir(exist_ok=True)
        for name, content in self.assets.items():
            write_whole(folder / ASSETS_FOLDER / name, content)

    @classmethod
    def load(cls, assets: Assets, source: Mapping[str, Any]) -> "Clusters | None":
        """Those that `source` names by their digest, if it does."""
        if not (digest := source.get("clusters")):
            return None
        clusters = cls(assets.arrays(_asset_name(digest)))
        if clusters.digest != digest:
            raise assets.damaged(_asset_name(digest))
        return clusters


def _asset_name(digest: str) -> str:
    return f"clusters-{digest}.npz"


def _table(points: np.ndarray, count: int) -> np.ndarray:
    from scipy.cluster.vq import kmeans2

    distinct = np.unique(points, axis=0)  # which also sorts them, so the photos' order is lost
    mean = distinct.mean(axis=0, dtype=np.float32)
    directions = _unit(distinct - mean)
    least = min(_LEAST_SIZE, len(distinct))
    count = min(count, math.ceil(len(distinct) / least))
    centres = directions[np.random.default_rng(0).permutation(len(directions))[:count]]
    with warnings.catch_warnings(action="ignore"):  # of empty clusters
        centres, members = kmeans2(directions, centres, _ITERATIONS, minit="matrix")
        # Exports hold the centres, and that of one photo would give its features away.
        while (sizes := np.bincount(members, minlength=len(centres))).min() < least:
            others = np.delete(centres, sizes.argmin(), axis=0)
            centres, members = kmeans2(directions, others, 1, minit="matrix")
    return np.vstack([mean, _unit(centres)]).astype(np.float32)


def _cosines(features: np.ndarray, table: np.ndarray) -> np.ndarray:
    return _unit(features.astype(np.float64) - table[0]) @ table[1:].T


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
