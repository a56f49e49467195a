"""Joins each captioned image with its regions, boxes, graph and scenes, one image at a time."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.building.image_sizes import Sizes
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import INPUTS, FeatureScale, same_source
from input_pipeline.errors import UserError, some_of
from input_pipeline.photos.extractor import is_extracted
from input_pipeline.readers import sgb, validation
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.records import (
    ArrayRow,
    Arrays,
    FeatureStream,
    ImageFeatures,
    ReadingReport,
    RowFile,
    Size,
)

_SAMPLED_ROWS = 32
_ROWS_AHEAD = 16
_SIZE_ADVICE = "Give the sizes with --image-info FILE (COCO's JSON) or --photos DIR."


class _Layout(NamedTuple):
    """What all rows of features must have in common."""

    width: int
    fields: tuple[str, ...]

    @classmethod
    def of(cls, arrays: Arrays) -> "_Layout":
        width = arrays["features"].shape[-1] if arrays["features"].ndim else 0
        return cls(width, tuple(field for field in INPUTS if field in arrays))

    def __str__(self) -> str:
        return f"{', '.join(self.fields)} with feature width {self.width:,}"


class Join:
    """Making one checks all that can be checked without reading every row.

    `extras` may hold a file of "boxes", "graphs" and "scenes"; each replaces what the features
    came with. Features are given the scale `like`, or else one that suits them.

    Attributes:
      images: Those that every file has.
      stored_bytes: An estimate of the disk space that their arrays take.
    """

    def __init__(
        self,
        matcher: NameMatcher,
        features: Sequence[RowFile],
        extras: Mapping[str, RowFile],
        sizes: Sizes,
        report: ReadingReport,
        like: FeatureScale | None,
    ) -> None:
        self._matcher, self._sizes, self._report = matcher, sizes, report
        self._where = some_of([file.path for file in features])
        self._rows = {"features": self._find_rows("features", features)}
        self._rows |= {kind: self._find_rows(kind, [file]) for kind, file in extras.items()}
        # In the order of the feature files, which reads them from start to end.
        self._positions = [
            n for n in self._rows["features"] if all(n in rows for rows in self._rows.values())
        ]
        if not self._positions:
            raise UserError("No image is in all of the files. Check that they belong together.")
        self.images = [matcher.images[position] for position in self._positions]
        self._layout, image_bytes, sample = _common_layout(features)
        self._scale = validation.measure_scale(sample, like)
        if self._scale.factor != 1:
            report.choices.append(
                f"Features are multiplied by {self._scale.factor:.4g}, which brings them near 1. "
                "A run does the same to new ones."
            )
        self.stored_bytes = image_bytes * len(self.images)

        self._sources = dict.fromkeys(self._layout.fields, features[0].source)
        self._own_names = {f: n for f, n in features[0].names.items() if f in self._sources}
        self._names = dict(self._own_names)
        files = [features[0], *extras.values()]
        self._assets = {name: content for file in files for name, content in file.assets.items()}
        if "boxes" in extras:
            self._sources["boxes"] = features[0].source
        for kind, fields in (("graphs", ("labels", "relations")), ("scenes", ("scenes",))):
            for field in fields:
                if kind in extras and field in extras[kind].names:
                    self._sources[field] = extras[kind].source
                    self._names[field] = extras[kind].names[field]

    def stream(self) -> FeatureStream:
        entries = _read_ahead(self._entries())
        return FeatureStream(
            self._where, entries, self._sources, self._names, self._assets, scale=self._scale
        )

    def _find_rows(self, kind: str, files: Sequence[RowFile]) -> dict[int, list[ArrayRow]]:
        """Each image's rows, by its position."""
        found = collections.defaultdict(list)
        for file in files:
            says = "name" if is_extracted(file.source) else None  # extract knows no ids
            position_of = self._matcher.match((row.key for row in file.rows), file.path, says)
            for row in file.rows:
                if row.key in position_of:
                    found[position_of[row.key]].append(row)
                elif kind == "features":
                    self._report.leave_out("features of other images", row.key)
        where, keys = some_of([f.path for f in files]), [r.key for f in files for r in f.rows]
        if not found:
            raise self._matcher.nothing_matches(keys, where)
        missing = [image for n, image in enumerate(self._matcher.images) if n not in found]
        if missing and not self._report.skip_missing:
            raise UserError(
                f"{where} has no {kind} for {len(missing):,} of the {len(self._matcher.images):,} "
                f"images: {some_of([image.file_name for image in missing])} (first: {missing[0]})."
                f" Its keys look like: {some_of(keys, 3)}.\n"
                f"Add their {kind}, or pass --skip-missing to leave those images out."
            )
        for image in missing:
            self._report.leave_out(f"images with no {kind}", image.file_name)
        return found

    def _entries(self) -> Iterator[ImageFeatures]:
        for position in self._positions:
            if (entry := self._first_good_row(position)) is None:
                name = self._matcher.images[position].file_name
                self._report.leave_out("images whose features were skipped", name)
                continue
            # A graph that does not fit is never skipped: those that seem to fit would be wrong too.
            for kind in ("graphs", "scenes"):
                if kind in self._rows:
                    entry = self._annotated(entry, position, self._rows[kind][position])
            yield entry

    def _first_good_row(self, position: int) -> ImageFeatures | None:
        kept: tuple[ArrayRow, Arrays, ImageFeatures] | None = None
        for row in self._rows["features"][position]:
            try:
                arrays = row.read()
                if kept is None:
                    kept = row, arrays, self._regions(arrays, position, row)
                else:
                    _check_same(arrays, kept[1], kept[0])
                    self._report.leave_out("exact repeats of a row", row)
            except (ValueError, TypeError) as error:
                self._report.bad_row(f"{row}: {error}")
        return kept[2] if kept else None

    def _regions(self, arrays: Arrays, position: int, row: ArrayRow) -> ImageFeatures:
        if arrays["features"].size and _Layout.of(arrays) != self._layout:
            raise ValueError(
                f"it has {_Layout.of(arrays)}, and the other rows have {self._layout}. "
                "It is truncated, or from another extractor: extract it again."
            )
        fields: dict[str, Any] = dict(arrays)
        if "boxes" in self._rows:
            box_rows = self._rows["boxes"][position]
            try:
                fields |= _read_agreeing(box_rows)
            except ValueError as error:
                raise ValueError(f"for its boxes, {box_rows[0].where}: {error}") from None
        # Those of extract always are, even in a photo too small to tell by.
        is_ours = is_extracted(self._sources["features"]) and "boxes" not in self._rows
        in_pixels = "boxes" in fields and (is_ours or validation.are_pixels(fields["boxes"]))
        if "size" in fields:
            size: Size | None = validation.image_size(fields.pop("size"))
        else:
            size = self._sizes.of(position, in_pixels)
        if in_pixels:
            if size is None:
                raise UserError(f"{row}: its boxes are in pixels, with no size. {_SIZE_ADVICE}")
            fields["boxes"] = validation.as_shares(fields["boxes"], size)
        example = validation.stored_form(Example(**fields), None, self._own_names, self._scale)
        if not fields["features"].any():
            raise ValueError("its features are all zero. Extract this image again.")
        return ImageFeatures(self._matcher.images[position], example, size)

    def _annotated(
        self, entry: ImageFeatures, position: int, rows: list[ArrayRow]
    ) -> ImageFeatures:
        regions = len(entry.example.features)
        try:
            fields = _read_agreeing(rows)
            if "own_boxes" in fields:
                size = entry.size or self._sizes.of(position, is_needed=True)
                if entry.example.boxes is None or size is None:
                    raise ValueError(
                        "matching this graph to the regions needs their boxes (--boxes) and the "
                        f"image's size. {_SIZE_ADVICE}"
                    )
                fields = sgb.onto_regions(fields, entry.example.boxes, size)
            if "relations" in fields:
                _check_graph_fits(fields, regions)
            example = dataclasses.replace(entry.example, **fields)  # type: ignore[arg-type]
            return entry._replace(example=validation.stored_form(example, None, self._names))
        except (ValueError, TypeError) as error:
            raise UserError(f"{rows[0]}: {error}") from None


def _read_ahead(entries: Iterator[ImageFeatures]) -> Iterator[ImageFeatures]:
    """Decode the next rows while these are written: both mostly run outside the GIL."""

    def take() -> list[ImageFeatures]:
        return list(itertools.islice(entries, _ROWS_AHEAD))

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(take)
        while ready := coming.result():
            coming = reader.submit(take)
            yield from ready


def _common_layout(files: Sequence[RowFile]) -> tuple[_Layout, int, list[np.ndarray]]:
    """The layout of most rows in a sample, so that one bad row cannot set it.

    Also gives the bytes that a row will take, and the sample's features.
    """
    layouts, image_bytes, sample = [], [], list[np.ndarray]()
    for file in files:
        seen: collections.Counter[_Layout] = collections.Counter()
        for row in file.rows[:: -(-len(file.rows) // _SAMPLED_ROWS)]:
            with contextlib.suppress(ValueError):
                arrays = row.read()
                seen[_Layout.of(arrays)] += 1
                if len(sample) < _SAMPLED_ROWS:
                    sample.append(arrays["features"])
                # Features are stored in 2 bytes, the rest in 4; text and concepts add a little.
                others = sum(a.size for name, a in arrays.items() if name != "features")
                image_bytes.append(2 * arrays["features"].size + 4 * others + 4096)
        if seen:
            # On a tie the wider wins, since truncation narrows a row.
            layouts.append((file, max(seen, key=lambda layout: (seen[layout], layout))))
    if not layouts:
        try:
            files[0].rows[0].read()
        except ValueError as error:
            raise UserError(f"{files[0].rows[0]}: {error}") from None
    first, expected = layouts[0]
    for file, layout in layouts[1:]:
        if layout != expected:
            cause = f"has {layout}, and {first.path} has {expected}"
        elif not same_source(file.source, first.source):
            cause = f"was made by {file.source}, and {first.path} by {first.source}"
        elif any(file.names.get(field) != first.names.get(field) for field in layout.fields):
            cause = f"numbers its labels or scenes unlike {first.path}"
        else:
            continue
        raise UserError(f"{file.path} {cause}. Use one extractor throughout.")
    return expected, sum(image_bytes) // len(image_bytes), sample


def _read_agreeing(rows: Sequence[ArrayRow]) -> Arrays:
    arrays = rows[0].read()
    for row in rows[1:]:
        _check_same(arrays, row.read(), row)
    return arrays


def _check_same(arrays: Arrays, others: Arrays, other_row: ArrayRow) -> None:
    if arrays.keys() != others.keys() or any(
        not np.array_equal(values, others[name]) for name, values in arrays.items()
    ):
        raise ValueError(f"its id is repeated, with other values, at {other_row.where}. Keep one.")


def _check_graph_fits(graph: Arrays, regions: int) -> None:
    if "labels" in graph and len(graph["labels"]) != regions:
        cause = f"the graph has {len(graph['labels'])} objects"
    elif graph["relations"].size and graph["relations"][:, ::2].max() >= regions:
        cause = f"the graph points at row {graph['relations'][:, ::2].max():.0f}, counted from 0"
    else:
        return
    raise ValueError(
        f"{cause}, and the features have {regions} regions. Give the features that the graphs were "
        "made from: for SGAE, those with 10 to 100 boxes an image, not 36."
    )
