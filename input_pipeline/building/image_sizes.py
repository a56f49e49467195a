"""Images' sizes in pixels, for feature files that leave them out."""

from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.photos.pixels import upright_size
from input_pipeline.readers.captions import read_split_list
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import find_photos
from input_pipeline.readers.records import ReadingReport, Size
from input_pipeline.readers.validation import image_size


class Sizes:
    """From the captions file, else from COCO image-info files, else from the photos."""

    def __init__(
        self,
        matcher: NameMatcher,
        info_files: list[Path],
        photos: Path | None,
        report: ReadingReport,
    ) -> None:
        self._images = matcher.images
        self._listed: dict[int, Size | None] = {}
        for path in info_files:
            size_of = {i.file_name: i.size for i in read_split_list(path, ReadingOptions(), report)}
            if not any(size_of.values()):
                raise UserError(f"{path} has no images' sizes. Give --image-info a COCO JSON file.")
            self._listed |= {n: size_of[key] for key, n in matcher.match(size_of, path).items()}
        self._photos: dict[int, Path] = {}
        if photos is not None:
            names = (path.relative_to(photos).as_posix() for path in find_photos(photos))
            found = matcher.match(names, photos, says="name")
            self._photos = {position: photos / name for name, position in found.items()}

    def of(self, position: int, is_needed: bool) -> Size | None:
        """Only where it is needed is a size checked, or a photo opened."""
        size = self._images[position].size or self._listed.get(position)
        if size is None and is_needed and (photo := self._photos.get(position)):
            try:
                size = upright_size(photo)  # as it is shown, which is how detectors read it
            except ValueError as error:
                raise UserError(
                    f"{photo} cannot be read as a photo: {error}. Copy it again."
                ) from None
        return image_size(np.array(size, float)) if size and is_needed else size
