"""`serve`'s routes: our own, and as much of OpenAI's protocol as a captioner can answer."""

import json
import time
import urllib.parse
import uuid
from typing import Annotated, Any, Literal

import pybase64
from fastapi import FastAPI, Form, Request, Response, UploadFile
from pydantic import BaseModel, Field, Json

from caption_core.describing import Row
from caption_core.serving.batching import Batcher, Question
from caption_core.serving.server import new_app
from caption_core.writing.finishing import shortened
from input_pipeline import UserError
from input_pipeline.text.facts import MOST_COLUMNS, named_in

_LONGEST_PROMPT = 10_000  # characters
_Facts = Annotated[dict[str, Any], Field(max_length=MOST_COLUMNS)]


class _Link(BaseModel):
    url: str


class _Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: _Link | str = ""


class _Message(BaseModel):
    role: str
    content: list[_Part] | str | None = None

    @property
    def parts(self) -> list[_Part]:
        content = self.content or []
        return [_Part(type="text", text=content)] if isinstance(content, str) else content


class _Format(BaseModel):
    type: Literal["text"]


class _Chat(BaseModel):
    """A setting that would change the answer's form is refused, and the others are passed over."""

    messages: list[_Message]
    stream: bool | None = None
    n: Literal[1] | None = None
    response_format: _Format | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    facts: _Facts = {}

    def photo_and_text(self) -> tuple[bytes, str]:
        """The last of each that the user sent."""
        asked = [message.parts for message in self.messages if message.role == "user"]
        shown = ([p.image_url for p in parts if p.type == "image_url"] for parts in asked[::-1])
        if len(links := next(filter(None, shown), [])) != 1:
            raise UserError(f"Send one photo, as an image_url. This message has {len(links)}.")
        url = links[0] if isinstance(links[0], str) else links[0].url
        kind, _, data = url.partition(",")
        if not (kind.lower().startswith("data:") and kind.lower().endswith(";base64")):
            raise UserError("This server fetches no link. Send data:image/jpeg;base64,... instead.")
        try:
            photo = pybase64.b64decode(urllib.parse.unquote(data))
        except ValueError as error:
            raise UserError(f"The photo is not whole base64 ({error}).") from None
        return photo, "\n".join(part.text for part in asked[-1]).strip()


def api(batcher: Batcher, name: str) -> FastAPI:
    app, started, briefing = new_app(), int(time.time()), batcher.captioner.briefing

    async def row_of(photo: bytes, facts: dict[str, Any], text: str) -> Row:
        prompt = text if text and briefing.takes_prompts else None
        if len(prompt or "") > _LONGEST_PROMPT:
            raise UserError(f"The prompt is past the limit of {_LONGEST_PROMPT:,} characters.")
        # Braces that name no fact are the user's own text.
        others = set(named_in(prompt or "")).difference(briefing.columns(None), facts)
        row = await batcher.row(Question(photo, {n: f"{{{n}}}" for n in others} | facts, prompt))
        if "error" in row:
            raise UserError(f"The photo cannot be read: {row['error']}.")
        return row | {"facts": {k: v for k, v in row["facts"].items() if k not in others}}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        model = {"id": name, "object": "model", "created": started, "owned_by": "tcic-jax"}
        return {"object": "list", "data": [model]}

    @app.post("/caption")
    async def caption(
        photo: UploadFile,
        facts: Annotated[Json[_Facts | None], Form()] = None,
        prompt: Annotated[str, Form()] = "",
    ) -> Row:
        if prompt and not briefing.takes_prompts:
            raise UserError("Only a pretrained model takes a prompt. Leave it out.")
        return await row_of(await photo.read(), facts or {}, prompt) | {"file": photo.filename}

    @app.post("/v1/chat/completions", response_model=None)
    async def complete(request: Request) -> Response | dict[str, Any]:
        chat = _Chat.model_validate_json(await request.body())
        photo, asked = chat.photo_and_text()
        row = await row_of(photo, chat.facts, asked)
        most = chat.max_completion_tokens or chat.max_tokens or 0
        text = shortened(row["caption"], most) if most > 0 else row["caption"]
        reason = "length" if row["cut"] or text != row["caption"] else "stop"
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}

        def reply(kind: str, **choice: Any) -> dict[str, Any]:
            return head | {"object": kind, "choices": [{"index": 0, "logprobs": None, **choice}]}

        message = {"role": "assistant", "content": text, "refusal": None}
        if not chat.stream:
            return reply("chat.completion", message=message, finish_reason=reason)
        # A beam settles no word before its end, so the caption comes as one piece.
        pieces: list[tuple[Any, str | None]] = [(message, None), ({}, reason)]
        chunks = (reply("chat.completion.chunk", delta=d, finish_reason=r) for d, r in pieces)
        events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        return Response(events, media_type="text/event-stream")

    return app
