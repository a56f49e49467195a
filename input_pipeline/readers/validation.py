"""What an image's arrays and captions must satisfy, be they from a file or a program."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from input_pipeline.data.batch import Example
from input_pipeline.data.schema import UNSCALED, FeatureScale
from input_pipeline.errors import UserError
from input_pipeline.readers.records import Size

# Attention is quadratic in the nodes. Real data has up to 100 regions, or 576 grid cells.
MAX_REGIONS = 1024
MAX_RELATIONS = 1024
# One image's arrays in a file. A bottom-up row of 100 regions takes 1.1 MB.
MAX_ROW_BYTES = 2**26
MAX_CAPTION_CHARACTERS = 50_000
# Detectors overshoot the frame a little; more than this means other units or another size.
_BOX_TOLERANCE = 0.05
_ORDINARY = 8  # features whose root mean square is within this factor of 1 are left as they are
_OUT_OF_SCALE = 64  # times a typical image's largest feature, or as many times less


def checked(
    example: Example,
    feature_size: int | None,
    names: Mapping[str, Sequence[str]],
    where: str,
    scale: FeatureScale = UNSCALED,
) -> Example:
    """The example as it would be stored, or a `UserError` that starts with `where`."""
    try:
        return stored_form(example, feature_size, names, scale)
    except (ValueError, TypeError) as error:
        raise UserError(f"{where}: {error}") from None


def stored_form(
    example: Example,
    feature_size: int | None,
    names: Mapping[str, Sequence[str]],
    scale: FeatureScale = UNSCALED,
) -> Example:
    """As `checked`, with a `ValueError`. A dataset's examples have been given their scale."""
    scale = scale if example.schema is None else UNSCALED
    features = _features(np.asarray(example.features), feature_size, scale)
    fields = {"features": features}
    if example.boxes is not None:
        fields["boxes"] = _boxes(np.asarray(example.boxes, np.float32), len(features))
    if example.labels is not None:
        fields["labels"] = _labels(np.asarray(example.labels), len(features), names["labels"])
    if example.relations is not None:
        relations = np.asarray(example.relations)
        fields["relations"] = _relations(relations, len(features), names["relations"])
    if example.scenes is not None:
        fields["scenes"] = _scenes(np.asarray(example.scenes, np.float32), names["scenes"])
    return dataclasses.replace(example, **fields)  # type: ignore[arg-type]


def measure_scale(sample: Sequence[np.ndarray], like: FeatureScale | None) -> FeatureScale:
    """From some images' features. Medians, so that a damaged image cannot set it."""
    usable = [np.abs(f.astype(float)) for f in sample if f.dtype.kind in "biuf" and f.any()]
    usable = [values for values in usable if values.max() < 1e150]
    if not usable or (like and like.peak):
        return like or UNSCALED
    size = np.median([np.sqrt(np.square(values).mean()) for values in usable])
    factor = 1.0 if 1 / _ORDINARY <= size <= _ORDINARY else float(2 ** -np.round(np.log2(size)))
    factor = like.factor if like else factor
    return FeatureScale(factor, factor * float(np.median([values.max() for values in usable])))


def are_pixels(boxes: np.ndarray) -> bool:
    """No detector puts all of an image's boxes within its first two pixels."""
    return bool((boxes > 2).any())


def as_shares(boxes: np.ndarray, size: Size) -> np.ndarray:
    return boxes.astype(np.float32) / np.array(size * 2, np.float32)


def image_size(size: np.ndarray) -> Size:
    _require(
        size.shape == (2,) and ((size >= 1) & (size < 2**31)).all(),
        f"the image's size is {size.tolist()!s:.40}. Give its width and height in pixels.",
    )
    return int(size[0]), int(size[1])


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _features(features: np.ndarray, width: int | None, scale: FeatureScale) -> np.ndarray:
    _require(
        features.ndim == 2 and features.size,
        f"features have shape {features.shape}. Give one or more regions, as (regions, width).",
    )
    _require(
        len(features) <= MAX_REGIONS,
        f"{len(features):,} regions are past the limit of {MAX_REGIONS:,}. Keep the best ones.",
    )
    _require(
        width in (None, features.shape[1]),
        f"features have width {features.shape[1]}, not {width}. Use one extractor throughout.",
    )
    _require(features.dtype.kind in "biuf", f"features are {features.dtype}. Give real numbers.")
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = features if scale.factor == 1 else features * np.float64(scale.factor)
        halves = scaled.astype(np.float16, copy=False)
    # Less their signs, float16s sort as their bits do, NaN last. It is many times faster than max.
    peak = float((halves.view(np.uint16) & 0x7FFF).max().view(np.float16))
    least, most = scale.peak / _OUT_OF_SCALE or 2**-10, scale.peak * _OUT_OF_SCALE or 65_504
    if not least <= peak <= most and features.any():
        _require(
            np.isfinite(features).all(),
            "features are not finite (NaN or infinity). Extract this image again, or leave it out.",
        )
        usual = f"{scale.peak / scale.factor:.3g}" if scale.peak else "1"
        raise ValueError(
            f"features are out of scale: the largest is {np.abs(features).max():.3g}, and should "
            f"be {usual} or so. They are damaged, or from another extractor: extract them again."
        )
    return halves


def _boxes(boxes: np.ndarray, regions: int) -> np.ndarray:
    _require(
        boxes.shape == (regions, 4),
        f"boxes have shape {boxes.shape}. Give one for each region: ({regions}, 4).",
    )
    _require(
        (np.abs(boxes - 0.5) <= 0.5 + _BOX_TOLERANCE).all(),
        "boxes lie outside the image, or are not finite. Check their units and the image's size.",
    )
    _require(
        (boxes[:, :2] <= boxes[:, 2:]).all(),
        "a box ends before it starts. Give left, top, right, bottom; not a width and a height.",
    )
    return boxes.clip(0, 1)


def _indices(values: np.ndarray, count: int, what: str) -> np.ndarray:
    _require(
        ((values >= 0) & (values < count) & (values % 1 == 0)).all(),
        f"{what} must be whole numbers from 0 to {count - 1}. Check that the files go together.",
    )
    return values.astype(np.int32)


def _labels(labels: np.ndarray, regions: int, names: Sequence[str]) -> np.ndarray:
    _require(
        labels.shape == (regions,),
        f"labels have shape {labels.shape}. Give one for each of the {regions} regions.",
    )
    return _indices(labels, len(names), "labels")


def _relations(relations: np.ndarray, regions: int, names: Sequence[str]) -> np.ndarray:
    if not relations.size:
        return np.zeros((0, 3), np.int32)
    _require(
        relations.ndim == 2 and relations.shape[1] == 3,
        f"relations have shape {relations.shape}. Give rows of subject, predicate, object.",
    )
    _require(
        len(relations) <= MAX_RELATIONS,
        f"{len(relations):,} relations are past the limit of {MAX_RELATIONS:,}. Keep the best.",
    )
    _indices(relations[:, ::2], regions, "the regions that relations join")
    _indices(relations[:, 1], len(names), "predicates")
    return relations.astype(np.int32)


def _scenes(scenes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    _require(
        scenes.shape == (len(names),),
        f"scenes have shape {scenes.shape}. Give one value for each of the {len(names)} scenes.",
    )
    _require(
        (scenes >= 0).all() and abs(scenes.sum() - 1) < 0.02,
        "scenes are not probabilities that sum to 1. Apply a softmax to the classifier's logits.",
    )
    return scenes
