"""The review's server and table, with drafts that the tests make up."""

import contextlib
import csv
import io
import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from caption_core.reviewing.decisions import open_decisions
from caption_core.reviewing.review import Review, Verdict
from caption_core.reviewing.routes import routes
from input_pipeline import UserError
from input_pipeline.readers.captions import gather, read_captions_files
from input_pipeline.readers.collection import read_collection
from input_pipeline.readers.facts import read_captions_of
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted
from tests.photos import studio
from tests.readers.files import write_lines
from tests.serving.conftest import serving

NAMES = [f"new/{n}.png" for n in range(4)]


@contextlib.contextmanager
def reviewing(folder, facts=None, names=NAMES):
    with open_decisions(folder / "reviewed.csv", "utf-8") as decisions:
        yield Review([str(folder / name) for name in names], facts, decisions)


def decide(review, n, caption="A dog.", action="accept", was=("", "")):
    verdict = Verdict(file=NAMES[n], action=action, caption=caption, draft="A dog.", was=was)
    return review.decide([verdict])


def learnt(folder, **options):
    images = read_captions_files(
        [str(folder / "reviewed.csv")], ReadingOptions(**options), ReadingReport()
    )
    return {image.file_name: (*image.captions, *image.facts) for image in images}


AWKWARD = ["=1+1", "- a", "'=a", "''-a", "＝a", "N/A", "#N/A", '["a b"]', "<b>a</b> &amp; **b**"]
AWKWARD += ["a | b", 'a, "b"; c', "一只\u3000狗", "كلب يركض", "<start> a", "a.jpg", "'tis", "12"]


@given(
    st.lists(
        st.text(
            st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"], exclude_characters="\ufeff")
        ),
        min_size=1,
    )
)
@example(AWKWARD)
def test_text_comes_back_exactly(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("review")
    texts = [text.strip() if text in AWKWARD else f"{text}a".strip() for text in texts]
    names = [f"new/{n}.png" for n in range(len(texts))]
    with reviewing(folder, names=names) as review:
        for name, text in zip(names, texts, strict=True):
            review.decide(
                [Verdict(file=name, action="accept", caption=text, draft="", was=("", ""))]
            )
    assert learnt(folder) == {name: (text,) for name, text in zip(names, texts, strict=True)}
    with reviewing(folder, names=names) as review:
        assert [photo["saved"] for photo in review.news("", 0)["photos"]] == texts
    cells = csv.reader(io.StringIO((folder / "reviewed.csv").read_text("utf-8-sig")))
    assert not any(cell.startswith(tuple("=+-@")) for row in cells for cell in row)


def test_only_accepted_rows_are_learnt_with_their_facts(tmp_path):
    with reviewing(tmp_path, [{"status": "sold"}] * 3 + [{}]) as review:
        decide(review, 0), decide(review, 1, "A\ncat. "), decide(review, 2, action="reject")
        decide(review, 3), decide(review, 3, action="reopen", was=("approved", "A dog."))
        statuses = [photo["status"] for photo in review.news("", 0)["photos"]]
        with pytest.raises(UserError, match="empty"):
            decide(review, 3, " ")
    assert statuses == ["approved", "corrected", "rejected", ""]
    fact = ("status", "sold")
    expected = {NAMES[0]: ("A dog.", fact), NAMES[1]: ("A cat.", fact)}
    assert learnt(tmp_path, facts=["status"]) == expected
    table = [str(tmp_path / "reviewed.csv")]
    references = gather(table, Wanted(role="references"), ReadingOptions(), ReadingReport()).images
    assert [image.captions for image in references] == [("A dog.",), ("A cat.",)]


def test_nothing_is_overwritten(tmp_path):
    table = tmp_path / "reviewed.csv"
    with reviewing(tmp_path) as review:
        assert decide(review, 0, "A cat.") == decide(review, 0, "A cat.") == []
        assert decide(review, 0, "A cow.") == [NAMES[0]]
        with pytest.raises(UserError, match="Another review"), reviewing(tmp_path):
            pass
        decide(review, 3)
        # As a spreadsheet that opened it before then saves it, with a column and a row more.
        rows = ["File;Caption;Status;Draft;note", "new/0.png;A fox.;Corrected;A dog.;a, b"]
        write_lines(table, [*rows, "old/9.png;A hen.;approved;A hen.;"])
        assert decide(review, 0, "A cow.", was=("corrected", "A cat.")) == [NAMES[0]]
        decide(review, 1), decide(review, 2)
    assert learnt(tmp_path, facts=["note"]) == {
        NAMES[0]: ("A fox.", ("note", "a, b")),
        "old/9.png": ("A hen.",),
        **dict.fromkeys(NAMES[1:], ("A dog.",)),
    }
    write_lines(table, ["image,caption", "a.jpg,A dog."])
    with pytest.raises(UserError, match="is no review"), reviewing(tmp_path):
        pass


def test_a_full_disk_saves_nothing_and_spoils_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    with reviewing(tmp_path) as review:
        decide(review, 0)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail)
            for n, was in [(1, ("", "")), (0, ("approved", "A dog."))]:
                with pytest.raises(UserError, match="No space"):
                    decide(review, n, "A cat.", was=was)
        decide(review, 2)
    assert learnt(tmp_path, encoding="utf-16") == dict.fromkeys([NAMES[0], NAMES[2]], ("A dog.",))


def test_only_the_listed_photos_are_shown(tmp_path):
    studio.write_photos(tmp_path, [*NAMES[:3], "new/private.png"])
    with reviewing(tmp_path) as review, serving(routes(review)) as client:
        photo = client.get("/photo", params={"file": NAMES[0]})
        assert Image.open(io.BytesIO(photo.content)).size == (64, 48)
        for name in ("new/private.png", str(tmp_path / NAMES[0]), "new/../new/0.png"):
            assert client.get("/photo", params={"file": name}).status_code == 404
        assert client.get("/photo", params={"file": NAMES[3]}).status_code == 422
        first = client.get("/news").json()
        review.add_draft(NAMES[1], {"draft": "A dog."})
        later = client.get("/news", params={key: first[key] for key in ("era", "since")}).json()
        assert (len(first["photos"]), [p["file"] for p in later["photos"]]) == (4, [NAMES[1]])


def test_a_review_joins_the_users_own_table(tmp_path):
    studio.write_photos(tmp_path, ["photos/0.png", "photos/7.png", "photos/8.png", *NAMES[:2]])
    rows = ["image,title,brand", "0.png,An old hen.,A", "7.png,,B", "8.png,A tall fox.,C"]
    tables = [write_lines(tmp_path / "products.csv", rows), tmp_path / "reviewed.csv"]
    rows = ["file,caption,status,draft", "new/0.png,A dog.,approved,", "new/1.png,No.,rejected,"]
    rows += ["photos/7.png,A cat.,corrected,", "photos/8.png,A cow.,corrected,"]
    write_lines(tables[1], rows)
    folders = [str(tmp_path / name) for name in ("photos", "new")]
    options = ReadingOptions(caption_column="title", facts=["brand"])
    found = read_collection(folders, list(map(str, tables)), options, ReadingReport())
    assert {
        image.file_name: (*image.captions, *dict(image.facts).values()) for image in found.images
    } == {
        "photos/0.png": ("An old hen.", "A"),
        "7.png": ("A cat.", "B"),
        "8.png": ("A tall fox.", "A cow.", "C"),
        "new/0.png": ("A dog.",),
    }


@pytest.mark.parametrize("status", ["approved", "rejected", ""])
@pytest.mark.parametrize("folder", ["photos", "new"])
def test_a_name_that_two_folders_have_gets_the_right_caption(tmp_path, folder, status):
    studio.write_photos(tmp_path, ["photos/1.png", "photos/2.png", "new/1.png", "new/3.png"])
    heads, own = "file,caption,status,draft", ["image,caption", "1.png,An old hen.", "2.png,A fox."]
    tables = [
        write_lines(tmp_path / "products.csv", own),
        write_lines(tmp_path / folder / "first.csv", [heads, "1.png,A dog.,approved,"]),
        write_lines(
            tmp_path / "r.csv",
            [heads, "new/3.png,A cow.,approved,", f"{folder}/1.png,A cat.,{status},"],
        ),
    ]
    folders = [str(tmp_path / name) for name in ("photos", "new")]
    found = read_collection(folders, list(map(str, tables)), ReadingOptions(), ReadingReport())
    expected = {"photos/1.png": ("An old hen.",), "2.png": ("A fox.",), "3.png": ("A cow.",)}
    if added := {"approved": ("A cat.",), "": ("A dog.",)}.get(status):
        expected[f"{folder}/1.png"] = expected.get(f"{folder}/1.png", ()) + added
    assert {image.file_name: image.captions for image in found.images} == expected
    other = tmp_path / ("new" if folder == "photos" else "photos") / "1.png"
    with pytest.raises(UserError, match="names none"):
        read_captions_of(tables[1], [str(other)], ReadingOptions())


def test_photos_that_were_moved_are_found_by_name(tmp_path):
    with reviewing(tmp_path) as review:
        decide(review, 0)
    photo = str(studio.write_photos(tmp_path / "all", NAMES[:1]) / NAMES[0])
    found = read_captions_of(tmp_path / "reviewed.csv", [photo], ReadingOptions())
    assert found == {photo: ("A dog.",)}
    own = write_lines(tmp_path / "own.csv", ["image,caption", "0.png,An old hen."])
    tables = [str(own), str(tmp_path / "reviewed.csv")]
    with pytest.raises(UserError, match="no photo for 1 of"):
        read_collection([str(tmp_path / "all")], tables, ReadingOptions(), ReadingReport())
    studio.write_photos(tmp_path, NAMES[:1])  # so that the other is a copy
    by_stem = ReadingOptions(match_by="stem")
    assert read_captions_of(tmp_path / "reviewed.csv", [photo], by_stem) == found


def test_a_spreadsheets_old_copy_undoes_nothing(tmp_path):
    with reviewing(tmp_path) as review:
        decide(review, 0)
        old = (tmp_path / "reviewed.csv").read_bytes()
        decide(review, 0, "A tall cat.", was=("approved", "A dog."))
        (tmp_path / "reviewed.csv").write_bytes(old)
        review.news("", 0)
    assert learnt(tmp_path) == {NAMES[0]: ("A tall cat.",)}


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["Approved", "rejected", "", "corrected"], [0, 3]),
        (["approved", "", "", ""], [0, 1, 2, 3]),
        (["active", "draft", "approved", ""], [0, 1, 2, 3]),
        (["approved", "rejected", "aproved", "approved"], "'aproved' is none of"),
        (["rejected"] * 4, "no approved or corrected row"),
    ],
)
def test_a_status_that_a_user_typed(tmp_path, statuses, expected):
    rows = [f"{name},A dog.,{status}" for name, status in zip(NAMES, statuses, strict=True)]
    write_lines(tmp_path / "reviewed.csv", ["image,caption,status", *rows])
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            learnt(tmp_path)
    else:
        assert list(learnt(tmp_path)) == [NAMES[n] for n in expected]
