"""Opens a dataset of an older format as one of today's. No other code knows of those formats.

Format 1 has at best one checksum for all of features.bin. Format 2, which `upload` wrote, has a
TFRecord for each image instead. Neither stores what identifies an image.
"""

import functools
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from input_pipeline.data import store, twins
from input_pipeline.data.features import Features, digest
from input_pipeline.data.records import HEAD, TAIL, Records, checksum
from input_pipeline.json_files import Location


def upgraded(manifest: dict[str, Any]) -> tuple[dict[str, Any], Callable[..., Features]]:
    """The manifest as it would be today, and what reads the dataset's features."""
    if manifest["version"] == store.VERSION:
        return manifest, functools.partial(Features, is_framed=manifest.get("framed", False))
    arrays = {name: layout for name, layout in manifest["arrays"].items() if name != "features"}
    files = [*(f"{name}.bin" for name in arrays), "images.json", "captions.json"]
    checksums = dict.fromkeys(files) | manifest.get("checksums", {})
    reader: Callable[..., Features] = functools.partial(_Flat, checksums.get(store.FEATURES))
    if per_file := manifest.get("images_per_file"):
        reader = functools.partial(_Records, per_file)
    checksums = {name: value for name, value in checksums.items() if not name.startswith("feat")}
    kept = {key: manifest[key] for key in ("fingerprint", "synthetic")}
    return kept | {"arrays": arrays, "checksums": checksums}, reader


def upgraded_schema(stored: dict[str, Any]) -> dict[str, Any]:
    """A dataset's or a run's, as it would be today."""
    if "tokenizer_version" in stored:
        stored["vocabulary"].setdefault("tokenizer", {})["version"] = stored["tokenizer_version"]
    return {"feature_scale": {}, "facts": {}} | stored


class _Older(Features):
    def __init__(self, folder: Location, arrays: dict[str, np.ndarray], *rest: Any) -> None:
        arrays["feature_starts"] = arrays["region_spans"][:, 0]
        super().__init__(folder, arrays, *rest)

    @functools.cached_property
    def identities(self) -> Mapping[str, np.ndarray]:
        digests, sketches, boxes = [], [], self._arrays.get("boxes")
        spans = self._arrays["region_spans"].tolist()
        for span, features in zip(spans, self.read(range(len(spans))), strict=True):
            digests.append(digest(features))
            sketches.append(twins.sketch(features, None if boxes is None else boxes[slice(*span)]))
        found = {"digests": np.array(digests, np.uint64), "sketches": np.stack(sketches)}
        return found | {"twins": twins.find_twins(found["sketches"])}


class _Flat(_Older):
    def __init__(self, checksum: int | None, *rest: Any) -> None:
        super().__init__(*rest)
        self._checksum = checksum

    def _matches(self, image: int, content: np.ndarray) -> bool:
        """The first read checks the whole file."""
        if self._checksum is not None:
            total = 0
            for part in self._fetch(self._starts.argsort()):
                total = zlib.crc32(part.data, total)
            if total != self._checksum:
                raise store.damaged(self._file_of(image))
            self._checksum = None
        return True


class _Records(_Older):
    def __init__(self, per_file: int, *rest: Any) -> None:
        super().__init__(*rest)
        self._per_file = per_file
        self._sizes += HEAD + TAIL
        starts = self._sizes.cumsum() - self._sizes
        self._starts = starts - starts[np.arange(len(starts)) // per_file * per_file]

    @functools.cached_property
    def records(self) -> Records:
        return Records([str(self._file_of(n)) for n in range(len(self._starts))], self._starts)

    def _map(self) -> None:
        return None

    def _file_of(self, image: int) -> Location:
        return self._folder / f"features-{image // self._per_file:05}.tfrecord"

    def _matches(self, image: int, content: np.ndarray) -> bool:
        return checksum(content[HEAD:-TAIL].tobytes()) == content[-TAIL:].tobytes()

    def _decoded(self, content: np.ndarray) -> np.ndarray:
        return super()._decoded(content[HEAD:-TAIL])
