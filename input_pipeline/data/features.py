"""A dataset's features, which are too large to check as it opens, and so are checked as read."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.data import store
from input_pipeline.data.records import HEAD, Records, crc32c
from input_pipeline.data.remote import reaching
from input_pipeline.json_files import Location

_READS_AT_ONCE = 256


def digest(features: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(features).data).digest()[:8])


def crc(features: np.ndarray) -> int:
    return crc32c(features.tobytes())


class Features:
    """Each image's float16 rows lie in features.bin, from its `feature_starts`.

    The file may hold other rows too, and may grow. `names` are the images', for messages. In a file
    that `is_framed`, as `upload` writes it, each image's rows are a TFRecord as well.
    """

    def __init__(
        self,
        folder: Location,
        arrays: Mapping[str, np.ndarray],
        width: int,
        names: Sequence[str],
        is_framed: bool = False,
    ) -> None:
        self._folder, self._arrays, self.width, self._names = folder, arrays, width, names
        self.first_rows = arrays["feature_starts"]
        self._sizes = np.diff(arrays["region_spans"])[:, 0] * 2 * width
        self._starts = self.first_rows * 2 * width
        self.row_count = int((self._starts + self._sizes).max()) // (2 * width)
        self._is_sound = np.zeros(len(names), bool)
        self._mapped, self._is_framed = self._map(), is_framed
        self.mapped_file = "" if self._mapped is None else str(folder / store.FEATURES)

    def _map(self) -> np.ndarray | None:
        if not isinstance(self._folder, Path):
            return None
        content = store.content_of(path := self._folder / store.FEATURES)
        if len(content) < (needed := (self._starts + self._sizes).max()):
            raise store.damaged(path, f"it has {len(content):,} bytes, and needs {needed:,}")
        return content

    @functools.cached_property
    def identities(self) -> Mapping[str, np.ndarray]:
        """Each image's "digests", "sketches" and "twins"."""
        return {name: self._arrays[name] for name in ("digests", "sketches", "twins")}

    @functools.cached_property
    def records(self) -> Records | None:
        files = [str(self._folder / store.FEATURES)] * len(self._names)
        return Records(files, self._starts - HEAD) if self._is_framed else None

    def check(self, images: np.ndarray) -> None:
        """Refuse any damage in those that have not been found sound already."""
        for _ in self.read(images[~self._is_sound[images]]):
            pass

    def read(self, images: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        """The [regions, width] features of these images, in order."""
        for image, content in zip(images, self._fetch(images), strict=True):
            if not self._is_sound[image]:
                if len(content) != self._sizes[image] or not self._matches(image, content):
                    cause = f"the features of {self._names[image]} do not match their checksum"
                    raise store.damaged(self._file_of(image), cause)
                self._is_sound[image] = self._mapped is not None  # a download may differ next time
            yield self._decoded(content)

    def _file_of(self, image: int) -> Location:
        return self._folder / store.FEATURES

    def _matches(self, image: int, content: np.ndarray) -> bool:
        if "crcs" in self._arrays:  # in a seventh of a digest's time
            return crc32c(content) == int(self._arrays["crcs"][image])
        return digest(content) == int(self.identities["digests"][image])

    def _decoded(self, content: np.ndarray) -> np.ndarray:
        return content.view("<f2").reshape(-1, self.width)

    def _fetch(self, images: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        """Each image's bytes. From a bucket, that is one request an image, many at once."""
        for first in range(0, len(images), _READS_AT_ONCE):
            part = np.asarray(images[first : first + _READS_AT_ONCE])
            starts = self._starts[part].tolist()
            stops = (self._starts[part] + self._sizes[part]).tolist()
            if self._mapped is not None:
                yield from (self._mapped[a:b] for a, b in zip(starts, stops, strict=True))
                continue
            with reaching(self._folder):
                files = [str(self._file_of(image)) for image in part]
                contents = self._file_system.cat_ranges(files, starts, stops)
                for file, content in zip(files, contents, strict=True):
                    if isinstance(content, FileNotFoundError):
                        raise store.damaged(file, "it is missing")
                    if isinstance(content, Exception):
                        raise content
            yield from (np.frombuffer(content, np.uint8) for content in contents)

    @functools.cached_property
    def _file_system(self) -> Any:
        import fsspec

        return fsspec.url_to_fs(str(self._folder))[0]
