"""The Hub's real client, whose requests are answered in this process."""

import importlib
import importlib.util

import pytest
from tqdm.contrib.concurrent import thread_map

from input_pipeline import UserError
from tests.conftest import skip_or_fail

pytestmark = pytest.mark.extras


@pytest.fixture
def hub():
    if not importlib.util.find_spec("huggingface_hub"):
        skip_or_fail("needs the photos extra")
    return importlib.import_module("input_pipeline.photos.hub")


@pytest.fixture
def refusal(hub, monkeypatch, tmp_path):
    """Our message, where each request gets `answer`: a status and an error code, or no reply."""
    client = importlib.import_module("huggingface_hub.utils._http")
    http = importlib.import_module(hub.errors.HTTPError.__module__.partition(".")[0])
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(client.time, "sleep", lambda _: None)  # between retries

    def refusal(model, answer):
        def reply(request):
            if answer is None:
                raise http.ConnectError("no route")
            return http.Response(answer[0], headers={"X-Error-Code": answer[1]})

        monkeypatch.setattr(client, "_GLOBAL_CLIENT", None)
        factory = lambda: http.Client(transport=http.MockTransport(reply))  # noqa: E731
        monkeypatch.setattr(client, "_GLOBAL_CLIENT_FACTORY", factory)
        with pytest.raises(UserError) as caught:
            hub.download(model, None)
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    ("model", "answer", "cure"),
    [
        ("lab/model", None, "Check the network"),
        ("/a/mistyped/folder", None, "Check the name"),
        ("lab/model", (404, "RepoNotFound"), "Check the name"),
        ("lab/model", (403, "GatedRepo"), "Ask for access"),
        ("lab/model", (404, "RevisionNotFound"), "extract the features again"),
        ("lab/model", (503, ""), "try again later"),
    ],
)
def test_only_the_networks_faults_are_blamed_on_it(refusal, model, answer, cure):
    message = refusal(model, answer)
    assert cure in message
    assert ("network" in message) == (cure == "Check the network")


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        (OSError(28, "No space left on device"), "has room"),
        (TypeError("a bug"), "TypeError: a bug"),
    ],
)
def test_a_fault_on_this_machine_is_named(hub, monkeypatch, error, cure):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", fail)
    with pytest.raises(UserError, match=cure) as caught:
        hub.download("lab/model", None)
    assert "network" not in str(caught.value)


def test_the_progress_bar_serves_older_clients(hub, monkeypatch, tmp_path):
    def as_up_to_1_24(*_, tqdm_class, **__):
        tqdm_class(total=0, disable=False, name="huggingface_hub.snapshot_download").close()
        return thread_map(str, [tmp_path], tqdm_class=tqdm_class)[0]

    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", as_up_to_1_24)
    assert hub.download("lab/model", None) == tmp_path
