import base64
import dataclasses
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import openai
import pytest
from openai.types import Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import caption_core
import vlm_jax
from caption_core.serving import server
from caption_core.serving.api import api
from caption_core.serving.batching import Batcher
from input_pipeline import UserError
from tests.photos import studio
from tests.serving.conftest import command, serving
from tests.vlm.tiny import write_smolvlm

BRAND = {"brand": "Öko <b>&"}


def post(client, photo, **fields):
    content = photo if isinstance(photo, bytes) else photo.read_bytes()
    return client.post("/caption", files={"photo": ("a<b>.png", content)}, data=fields)


def chat_client(client, key="none"):
    return openai.OpenAI(base_url=f"{client.base_url}/v1", api_key=key, http_client=client)


def message(photo, text="Describe it.", url=None):
    url = url or f"data:image/png;base64,{base64.b64encode(photo.read_bytes()).decode()}"
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": parts}]


def test_it_answers_as_the_captioner_does(store, monkeypatch):
    """One test, so that one worker trains what they share."""
    photos, captioner = store.photos[:12], store.captioner
    expected = captioner.describe(photos, facts=[BRAND] * 12)
    assert len({row["caption"] for row in expected}) > 1
    batcher = Batcher(captioner, {})
    batcher.warm_up()
    with serving(api(batcher, "mine")) as client:
        check_batches(client, batcher, photos, expected, monkeypatch)
        check_mistakes(client, photos[0])
        check_openai(chat_client(client), photos[0], expected[0]["caption"])
    check_bytes_and_threads(captioner, photos, [row["caption"] for row in expected])


def check_batches(client, batcher, photos, expected, monkeypatch):
    """While the model is held up, 13 requests wait, and the next are refused."""
    sizes, go, results = [], threading.Event(), batcher._results

    def held(questions):
        sizes.append(len(questions))
        go.wait(200)
        return results(questions)

    with monkeypatch.context() as patch, ThreadPoolExecutor(14) as threads:
        patch.setattr(batcher, "_results", held)
        patch.setattr(server, "MOST_WAITING", 13)
        asked = [*photos, b"no photo", b"nor this"]
        coming = [threads.submit(post, client, p, facts=json.dumps(BRAND)) for p in asked]
        refused = next(as_completed(coming))
        assert (refused.result().status_code, refused.result().headers["retry-after"]) == (503, "1")
        assert client.get("/health").json() == {"status": "ok"}
        go.set()
    assert sum(sizes) == 13 and max(sizes) > 1
    for future, row in zip(coming, [*expected, None, None], strict=True):
        if future is refused:
            continue
        found = future.result().json()
        if row is None:
            assert "cannot be read" in found["error"]["message"]
        else:
            close = {
                key: pytest.approx(row[key], abs=2e-4) for key in ("confidence", "familiarity")
            }
            assert found == row | close | {"file": "a<b>.png"}


def check_mistakes(client, photo):
    for fields, cause in [
        ({"facts": "{"}, "facts: Invalid JSON"),
        ({"facts": "[1]"}, "facts"),
        ({"facts": '{"brnad": "x"}'}, "knows only brand"),
        ({"prompt": "Why?"}, "pretrained"),
    ]:
        reply = post(client, photo, **fields)
        assert reply.status_code == 400 and cause in reply.json()["error"]["message"]
    assert "photo: Field required" in client.post("/caption").text
    assert client.post("/v1/chat/completions", content=b"\xff").status_code == 400
    assert post(client, photo).json()["facts"] == {}


def check_openai(client, photo, caption):
    ask = {"model": "any", "messages": message(photo), "extra_body": {"facts": BRAND}}
    raw = client.chat.completions.with_raw_response.create(**ask, temperature=0.3, max_tokens=300)
    (choice,) = ChatCompletion.model_validate_json(raw.text, strict=True).choices
    assert (choice.message.content, choice.finish_reason) == (caption, "stop")
    for chunk in client.chat.completions.create(**ask, stream=True):
        ChatCompletionChunk.model_validate(chunk.to_dict(), strict=True)
    with client.chat.completions.stream(**ask) as stream:
        assert stream.get_final_completion().choices[0].message.content == caption
    (short,) = client.chat.completions.create(**ask, max_completion_tokens=1).choices
    assert (short.message.content, short.finish_reason) == (caption.split()[0], "length")
    assert [Model.model_validate(m.to_dict(), strict=True).id for m in client.models.list()] == [
        "mine"
    ]
    for change, cause in [
        ({"messages": message(photo, url=f"{client.base_url}models")}, "fetches no link"),
        ({"messages": message(photo, url=photo.as_uri())}, "fetches no link"),
        ({"messages": [{"role": "user", "content": "Hello"}]}, "Send one photo"),
        ({"n": 2}, "n: "),
        ({"response_format": {"type": "json_object"}}, "response_format"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            client.chat.completions.create(**ask | change)


def check_bytes_and_threads(captioner, photos, captions):
    content = photos[1].read_bytes()
    with photos[1].open("rb") as file:
        kinds = [content, bytearray(content), io.BytesIO(content), file, file]
        assert captioner.caption(kinds, facts=[BRAND] * 5) == [captions[1]] * 5
        assert captioner.describe(file, facts=[BRAND])[0]["file"] == str(photos[1])
    with pytest.raises(UserError, match="closed"):
        captioner.caption([file])
    with pytest.raises(UserError, match=r"\[image\]"):
        captioner.caption(content)
    with ThreadPoolExecutor(6) as threads:
        found = threads.map(lambda photo: captioner.caption([photo], facts=[BRAND])[0], photos)
    assert list(found) == captions


def test_a_message_is_a_pretrained_models_prompt(tmp_path, monkeypatch):
    family = dataclasses.replace(vlm_jax.FAMILY, encoder=str(write_smolvlm(tmp_path / "tiny")))
    captioner, options = caption_core.load(family=family), {"max_words": 3, "beam_size": 1}
    photo = studio.write_photos(tmp_path, ["a.png"]) / "a.png"
    asked, question = [], vlm_jax.base.Base.question
    monkeypatch.setattr(
        vlm_jax.base.Base, "question", lambda *args: asked.append(args[2]) or question(*args)
    )
    with serving(api(Batcher(captioner, options), "vlm")) as client:
        create = chat_client(client).chat.completions.create
        reply = create(model="vlm", messages=message(photo, "A {wall}?"))
        assert "A {wall}?" in asked
        same = captioner.caption([photo], prompt="A {a}?", facts=[{"a": "{wall}"}], **options)
        assert [reply.choices[0].message.content] == same
        assert "limit" in post(client, photo, prompt="a b " * 2000).json()["error"]["message"]


@pytest.fixture
def app():
    app = server.new_app()
    app.get("/")(lambda: "in")
    app.post("/")(read_body)
    return app


async def read_body(request: server.Request):
    return len(await request.body())


def test_only_its_own_users_get_in(app, monkeypatch):
    monkeypatch.setattr(server, "MOST_BYTES", 1000)
    with serving(app) as client:
        own = str(client.base_url)
        for headers in ({}, {"origin": own}, {"host": "localhost:1"}, {"host": "[::1]"}):
            assert client.post("/", headers=headers, content=bytes(1000)).json() == 1000
        for headers in (
            *({"host": host} for host in ("shop.example", "127.0.0.1.example", "192.0.2.1", "[")),
            *(
                {"origin": origin}
                for origin in ("https://shop.example", "null", "http://127.0.0.1")
            ),
            {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
            {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
        ):
            assert client.get("/", headers=headers).status_code == 403, headers
        link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
        assert client.get("/", headers=link).status_code == 200
        assert client.post("/", headers=link).status_code == 403
        for body in (bytes(1001), iter([bytes(600)] * 2)):
            assert client.post("/", content=body).status_code == 413
        assert client.get("/docs").status_code == 404


def test_a_token_is_needed_where_there_is_one(app):
    with serving(app, token="s3cret", names=["box.example"]) as client:
        assert [client.get(f"/?token={t}").status_code for t in ("", "é", "s3cret")] == [
            401,
            401,
            200,
        ]
        headers = {"authorization": "Bearer s3cret", "host": "box.example"}
        assert client.get("/", headers=headers).json() == "in"


def test_an_open_address_gets_a_token(monkeypatch):
    class Unbound:
        def getsockname(self):
            return "0.0.0.0", 8000

    monkeypatch.setattr(server.socket, "create_server", lambda *_, **__: Unbound())
    assert len({server.Server("0.0.0.0", 8000).token for _ in range(2)} - {""}) == 2


def test_a_busy_port_is_named(app):
    with serving(app) as client:
        assert "another --port" in command("serve", "--port", client.base_url.port, status=2)[1]
