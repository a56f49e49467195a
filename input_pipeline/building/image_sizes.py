"""Images' sizes in pixels, for feature files that leave them out."""

from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.photos.pixels import upright_size
from input_pipeline.readers.captions import read_split_list
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import find_photos
from input_pipeline.readers.records import ReadingReport, Size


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
            if not photos.is_dir():
                raise UserError(f"{photos} is not a folder. Give --photos the folder of photos.")
            names = (path.relative_to(photos).as_posix() for path in find_photos(photos))
            found = matcher.match(names, photos, says="name")
            self._photos = {position: photos / name for name, position in found.items()}

    def of(self, position: int, is_needed: bool) -> Size | None:
        """A photo is opened only where its size is needed."""
        size = self._images[position].size or self._listed.get(position)
        if size is None and is_needed and position in self._photos:
            return _size_of_photo(self._photos[position])
        return size


def _size_of_photo(path: Path) -> Size:
    """As the photo is shown, which is how detectors read it."""
    try:
        return upright_size(path)
    except ValueError as error:
        raise UserError(f"{path} cannot be read as a photo: {error}. Copy it again.") from None
