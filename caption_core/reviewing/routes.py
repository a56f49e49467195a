"""What the review's page asks of its server."""

import base64
import hashlib
import io
import string
import threading
from importlib import resources
from pathlib import Path

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import HTMLResponse, JSONResponse

from caption_core.reviewing.review import Review, Verdict
from caption_core.serving.server import new_app
from input_pipeline.photos.pixels import decode, memory_for
from input_pipeline.readers.photo_files import read_bytes

_SCRIPTS = ("state", "server", "one", "grid", "main")
_LARGE, _SMALL = 1400, 480  # pixels along a photo's longer side
_DECODING = threading.Semaphore(2)  # each holds a photo at full size


def routes(review: Review) -> FastAPI:
    app, (html, policy) = new_app(), _page()

    @app.get("/")
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers={"content-security-policy": policy})

    @app.get("/news")
    def news(era: str = "", since: int = 0) -> JSONResponse:
        return JSONResponse(review.news(era, since), headers={"cache-control": "no-store"})

    @app.post("/decide")
    def decide(verdicts: list[Verdict], id: str, era: str = "", since: int = 0) -> JSONResponse:
        if id != review.id:
            raise HTTPException(409, "This page is of another review. Reload it.")
        return JSONResponse({"taken": review.decide(verdicts)} | review.news(era, since))

    @app.get("/photo")
    def photo(file: str, small: bool = False) -> Response:
        """Drawn anew, so that any browser can show it, and none gets its metadata."""
        if file not in review.photos:
            raise HTTPException(404, "That is no photo of this review.")
        with _DECODING, memory_for(file):
            try:
                image = decode(read_bytes(Path(review.photos[file])))
            except ValueError as error:
                raise HTTPException(422, f"The photo cannot be read: {error}.") from None
            image.thumbnail((side := _SMALL if small else _LARGE, side))
        image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        headers = {"cache-control": "private, max-age=600"}
        return Response(jpeg.getvalue(), media_type="image/jpeg", headers=headers)

    return app


def _page() -> tuple[str, str]:
    """One file, and a policy under which nothing but its own script and style can run."""

    def read(name: str) -> str:
        return (resources.files(__package__) / "page" / name).read_text("utf-8")

    parts = {"script": "\n".join(read(f"{n}.js") for n in _SCRIPTS), "style": read("style.css")}
    policy = ["default-src 'none'", "img-src 'self' data:", "connect-src 'self'"]
    for kind, text in parts.items():
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy.append(f"{kind}-src 'sha256-{digest}'")
    html = string.Template(read("page.html")).substitute(parts)
    return html, "; ".join([*policy, "frame-ancestors 'none'"])
