"""The encoder's output for a collection, stored once, by each photo's path and digest.

    extractor.json   what made it, and the names of its labels and scenes
    features.bin     float16 rows, which a dataset can use as they are
    others.bin       each photo's boxes, size, labels and scenes
    photos.jsonl     a line for each photo, written after its arrays
    part-*/          a store of another host's, until it is absorbed

The files only ever grow, so a kill costs at most the batch being written. A photo whose bytes no
longer match their checksum counts as not stored, and is encoded again.
"""

import contextlib
import dataclasses
import itertools
import json
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import same_source
from input_pipeline.json_files import read_json, write_json, writing
from input_pipeline.photos.batches import Annotated
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import Extractor
from input_pipeline.readers.records import Arrays, Size

_HEADER, _FEATURES, _OTHERS, _INDEX = "extractor.json", "features.bin", "others.bin", "photos.jsonl"
_COPIED_AT_ONCE = 64  # as a network's disk is slow to open and close a file


class _Entry(NamedTuple):
    name: str
    digest: str
    start: int  # its first row of features
    regions: int
    width: int
    offset: int  # of its other arrays, in bytes
    length: int
    checksum: int


class EncodedPhotos:
    """`header` is empty until `describe` is called."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.features_file = folder, folder / _FEATURES
        self.header: dict[str, Any] = {}
        self._entries: dict[str, _Entry] = {}
        if (folder / _HEADER).exists():
            self.header = read_json(folder / _HEADER)
        if self.header and (folder / _INDEX).exists():
            for line in (folder / _INDEX).read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a line that a kill has torn
                    entry = _Entry(*json.loads(line))
                    self._entries[entry.digest] = entry

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, digest: str) -> bool:
        return digest in self._entries

    @property
    def names(self) -> set[str]:
        """Under which its photos were first stored."""
        return {entry.name for entry in self._entries.values()}

    @property
    def extractor(self) -> Extractor:
        return Extractor.of(self.header["extractor"], "features", self.folder)

    @property
    def clusters(self) -> Clusters | None:
        return Clusters.load(Assets.of(self.folder), self.header["extractor"])

    @property
    def assets(self) -> dict[str, bytes]:
        """The files that must go wherever its features do."""
        return clusters.assets if (clusters := self.clusters) else {}

    def describe(self, extractor: Extractor, **facts: Any) -> None:
        """Record what makes the arrays, before any is added."""
        header = self.header | {"extractor": extractor.source, **facts}
        if header != self.header:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_json(self.folder / _HEADER, header)
            self.header = header

    def copy_from(self, other: "EncodedPhotos", photos: Iterable[tuple[str, str]]) -> None:
        """Take these names and digests from a store of the same extractor, and no others."""
        facts = {key: value for key, value in other.header.items() if key != "extractor"}
        self.describe(other.extractor, **facts)
        whole = (Annotated(name, d, other.arrays(d)) for name, d in photos if other.holds(d))
        while batch := list(itertools.islice(whole, _COPIED_AT_ONCE)):
            self.add(batch)

    def new_part(self) -> "EncodedPhotos":
        """Its name is new, as a host of a killed command may still be writing to its own."""
        return EncodedPhotos(self.folder / f"part-{uuid.uuid4().hex}")

    def absorb_parts(self) -> None:
        for part in map(EncodedPhotos, sorted(self.folder.glob("part-*"))):
            if len(part) and (not self.header or _made_alike(self.extractor, part.extractor)):
                self.copy_from(part, (entry[:2] for entry in part._entries.values()))
            shutil.rmtree(part.folder, ignore_errors=True)

    def holds(self, digest: str) -> bool:
        """Safe to call from other threads."""
        if (entry := self._entries.get(digest)) is None:
            return False
        try:
            return _checksum(*self._bytes(entry)) == entry.checksum
        except (FileNotFoundError, ValueError, TypeError):  # a disk's fault may pass, so is raised
            return False

    def add(self, batch: Sequence[Annotated]) -> None:
        entries = []
        with (
            writing(self.folder),
            self.features_file.open("ab") as features,
            (self.folder / _OTHERS).open("ab") as others,
        ):
            for photo in {photo.digest: photo for photo in batch}.values():
                if self.holds(photo.digest):  # a copy, in the batch before
                    continue
                rows, rest = photo.arrays["features"], _packed(photo.arrays)
                features.write(bytes(-features.tell() % rows[0].nbytes))  # ends a torn row
                start, (regions, width) = features.tell() // rows[0].nbytes, rows.shape
                place = start, regions, width, others.tell(), len(rest)
                checksum = _checksum(content := rows.astype("<f2").tobytes(), rest)
                entries.append(_Entry(photo.name, photo.digest, *place, checksum))
                features.write(content)
                others.write(rest)
        with writing(self.folder), (self.folder / _INDEX).open("a", encoding="ascii") as index:
            index.writelines(f"\n{json.dumps(entry)}" for entry in entries)
        self._entries |= {entry.digest: entry for entry in entries}

    def start(self, digest: str) -> int:
        """A photo's first row in `features_file`."""
        return self._entries[digest].start

    def examples(self, digests: Iterable[str]) -> Iterator[tuple[Example, Size]]:
        """Each photo's regions and size. Clusters give what the encoder could not name."""
        clusters = self.clusters
        for arrays in map(self.arrays, digests):
            width, height = arrays.pop("size").tolist()
            if clusters:
                arrays |= {
                    f: clusters.assign(arrays["features"], f) for f in self.header["unnamed"]
                }
            yield Example(**arrays, extras={}, facts={}, cues=(), schema=None), (width, height)

    def arrays(self, digest: str) -> Arrays:
        entry = self._entries[digest]
        features, rest = self._bytes(entry)
        rows = np.frombuffer(features, "<f2").reshape(entry.regions, entry.width)
        return {"features": rows, **safetensors.numpy.load(rest)}

    def _bytes(self, entry: _Entry) -> tuple[bytes, bytes]:
        row = 2 * entry.width
        return (
            _span(self.features_file, entry.start * row, entry.regions * row),
            _span(self.folder / _OTHERS, entry.offset, entry.length),
        )


def _made_alike(old: Extractor, new: Extractor) -> bool:
    """New photos may have brought levels for a new type of value."""
    old = dataclasses.replace(old, levels={**new.levels, **old.levels})
    return same_source(old.source, new.source)


def _span(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _packed(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({k: v for k, v in arrays.items() if k != "features"})


def _checksum(features: bytes, rest: bytes) -> int:
    return zlib.crc32(rest, zlib.crc32(features))
