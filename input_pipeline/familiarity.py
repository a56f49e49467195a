"""Whether a photo is like a dataset's training photos, whose captions alone a model has learned.

The training photos' features lie near a plane of a few principal directions. A photo is familiar
unless it lies further from that plane than nearly all held-out photos of the dataset do.
"""

import dataclasses
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_whole

_FILE = "familiarity.npz"
_DIRECTIONS = 32
_FLAGGED_SHARE = 0.03  # of held-out photos
# With fewer photos, or fewer for each direction, the summary would come close to the photos' own
# features, and could not be tested.
FEWEST_PHOTOS, _PHOTOS_A_DIRECTION = 10, 4
_ENOUGH_HELD_OUT, _FOLDS = 200, 5
_MOST_PHOTOS = 8192


class Familiar(NamedTuple):
    familiar: bool
    familiarity: float  # from 0 to 1; a familiar photo has 0.5 or more


@dataclasses.dataclass(frozen=True)
class Familiarity:
    mean: np.ndarray  # [F]
    plane: np.ndarray  # [F, directions], orthonormal
    cut: float = 1.0  # the distance beyond which a photo is not familiar
    of_whole: bool = False  # whether a photo is its first region, the whole, or its regions' mean

    @classmethod
    def fit(
        cls, training: np.ndarray, validation: np.ndarray, of_whole: bool = False
    ) -> "Familiarity | None":
        """From one feature for each photo, [photos, F]. None where there are too few photos."""
        training = training[:: len(training) // _MOST_PHOTOS + 1]
        training = np.array(list({row.tobytes(): row for row in training}.values()), np.float32)
        if len(training) < FEWEST_PHOTOS:
            return None
        whole = cls._through(training)
        distances = [whole.distances(validation)]
        if len(validation) < _ENOUGH_HELD_OUT:  # then the training photos are held out in turn
            folds = np.arange(len(training)) % _FOLDS
            for fold in range(_FOLDS):
                others = cls._through(training[folds != fold])
                distances.append(others.distances(training[folds == fold]))
        cut = np.quantile(np.concatenate(distances), 1 - _FLAGGED_SHARE, method="higher")
        rounding = 1e-3 * np.linalg.norm(training, axis=1).mean()  # of half-precision features
        return dataclasses.replace(whole, cut=float(max(cut, rounding)), of_whole=of_whole)

    @classmethod
    def _through(cls, photos: np.ndarray) -> "Familiarity":
        mean = photos.mean(axis=0)
        centred = photos - mean
        count = min(_DIRECTIONS, len(photos) // _PHOTOS_A_DIRECTION, len(mean) // 2)
        start = plane = np.random.default_rng(0).standard_normal((len(mean), count), np.float32)
        for _ in range(8):  # subspace iteration, which is far quicker than a whole SVD
            plane = np.linalg.qr(centred.T @ (centred @ plane)).Q
        # A principal direction may point at one odd photo. These axes depend on the plane alone.
        return cls(mean, np.linalg.qr(plane @ (plane.T @ start)).Q)

    def distances(self, photos: np.ndarray) -> np.ndarray:
        centred = photos.astype(np.float32) - self.mean
        return np.linalg.norm(centred - centred @ self.plane @ self.plane.T, axis=-1)

    def judge(self, features: np.ndarray) -> Familiar:
        """From the features of a photo's regions, [N, F]."""
        photo = features[0] if self.of_whole else features.mean(axis=0, dtype=np.float32)
        distance = float(self.distances(photo))
        familiarity = round(1 / (1 + (distance / self.cut) ** 4), 6)
        return Familiar(familiarity >= 0.5, familiarity)

    def save(self, folder: Path) -> None:
        content = io.BytesIO()
        cut, of_whole = np.array([self.cut], np.float32), np.array([self.of_whole])
        np.savez(content, mean=self.mean, plane=self.plane, cut=cut, of_whole=of_whole)
        write_whole(folder / ASSETS_FOLDER / _FILE, content.getvalue())

    @classmethod
    def load(cls, assets: Assets) -> "Familiarity | None":
        """That of a dataset or a run, if it has one."""
        if _FILE not in assets:
            return None
        arrays = assets.arrays(_FILE)
        of_whole = "of_whole" in arrays and arrays["of_whole"].item()
        return cls(arrays["mean"], arrays["plane"], arrays["cut"].item(), of_whole)
