"""Joins the template, styles, scripts, data and photos into one file."""

import base64
import concurrent.futures
import functools
import hashlib
import importlib.resources
import io
import json
import string
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from caption_core.report.contents import Contents
from caption_core.report.page.data import details_of, index_of
from caption_core.report.photos import open_photo

# In the order that they run. They share one scope.
_SCRIPTS = (
    "elements", "store", "state", "scrolling", "tags", "picture", "bars", "caption", "graph",
    "matrix", "scenes", "image_view", "search", "image_list", "themes", "keyboard", "fonts", "main",
)  # fmt: skip
# Photos shrink as their number grows, so that the page stays one that a browser can open.
_PIXELS_IN_ALL = 300e6
_LONGEST_SIDE = (320, 800)


def page_of(contents: Contents) -> str:
    blocks = [_data_block("index", index_of(contents))]
    side = int(np.clip((_PIXELS_IN_ALL / len(contents.images)) ** 0.5, *_LONGEST_SIDE))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        files = [image.photo for image in contents.images]
        photos = pool.map(functools.partial(_embedded_photo, longest_side=side), files)
        progress = tqdm(photos, "page", len(files), leave=False, disable=None, delay=2)
        for place, photo in enumerate(progress):
            frame = photo or {"photo": None, "aspect": contents.images[place].aspect}
            runs = [details_of(run, place) for run in contents.runs]
            blocks.append(_data_block(f"image-{place}", {**frame, "runs": runs}))

    script = "\n".join(_read(f"scripts/{name}.js") for name in _SCRIPTS)
    return string.Template(_read("template.html")).substitute(
        style=_read("style.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data="\n".join(blocks),
    )


def _read(name: str) -> str:
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def _data_block(name: str, value: Any) -> str:
    """JSON in a script element. "<" is escaped, so that no caption can end the element."""
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'


def _embedded_photo(path: Path | None, longest_side: int) -> dict[str, Any] | None:
    photo = open_photo(path, longest_side)
    if photo is None:
        return None
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=80, comment=b"")
    address = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"photo": address, "aspect": photo.width / photo.height}
