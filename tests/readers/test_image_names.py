"""The rule for naming an image: it gets what is its own, or the job is refused."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from input_pipeline import UserError
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from tests.readers import files

# Few values, so that ids and names collide all the time.
NAMES = st.tuples(
    st.sampled_from(["", "a/", "b/"]),
    st.sampled_from(["1", "2", "3", "4", "02", "x", "y"]),
    st.sampled_from([".jpg", ".png"]),
)
SPELLINGS = {
    "id": lambda id_, folder, stem, ending: str(id_),
    "path": lambda id_, folder, stem, ending: folder + stem + ending,
    "escaped": lambda id_, folder, stem, ending: folder.replace("/", "%2F") + stem + ending,
    "absolute": lambda id_, folder, stem, ending: f"/photos/{folder}{stem}{ending}",
    "path without ending": lambda id_, folder, stem, ending: folder + stem,
    "file": lambda id_, folder, stem, ending: stem + ending,
    "stem": lambda id_, folder, stem, ending: stem,
}


def images_of(names_by_id):
    return [CaptionedImage(id_, name, "", ()) for id_, name in names_by_id.items()]


@st.composite
def photos(draw):
    names = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    return list(zip(draw(st.permutations(range(6))), names, strict=False))


@settings(max_examples=500)
@given(photos(), st.sampled_from(list(SPELLINGS.values())), st.data())
def test_no_image_is_matched_to_anothers_key(world, spell, data):
    """The file covers the captioned photos and may hold others; or else it lacks some."""
    keys = [spell(id_, *name) for id_, name in world]
    assume(len(set(keys)) == len(keys))
    some = sorted(data.draw(st.sets(st.sampled_from(range(len(world))), min_size=1)))
    everything = list(range(len(world)))
    captioned, stored = data.draw(st.permutations([some, everything]))
    images = images_of({world[n][0]: "".join(world[n][1]) for n in captioned})
    try:
        found = NameMatcher(images).match([keys[n] for n in stored], "file")
    except UserError as error:
        assert "could" in str(error)
        return
    # With an image unmatched, prepare refuses; but it may be told to go on, so all must be right.
    assert found == {keys[n]: captioned.index(n) for n in some}


@settings(max_examples=40)
@given(photos(), st.sampled_from(["id", "escaped", "file", "stem"]), st.sets(st.integers(0, 4)))
def test_an_image_gets_its_own_features_or_prepare_refuses(new_shop, world, spelling, lost):
    shop = new_shop()
    for photo, (id_, name) in zip(shop.photos, world, strict=False):
        photo.id, photo.path, photo.key = id_, "".join(name), SPELLINGS[spelling](id_, *name)
    own = shop.photos[: len(world)]
    assume(len({photo.key for photo in own}) == len(own))
    records = [{"image_id": p.id, "file_name": p.path, "caption": "a dog"} for p in own]
    stored = [photo for n, photo in enumerate(own) if n == 0 or n not in lost]
    dataset = shop.attempt(
        captions=files.write_json(shop / "c.json", records),
        features=files.write_hdf5(shop / "f.h5", stored, ["features"], key="key"),
        skip_missing=True,
    )
    if dataset is None:
        assert "could" in shop.messages
        return
    assert sorted(dataset.ids) == sorted(photo.id for photo in stored)
    for photo in stored:
        found = dataset[dataset.ids.index(photo.id)].features
        assert found.tobytes() == photo.features.astype("float16").tobytes()


UPLOAD = "/data/upload/3/0a1b2c3d-"
SHIFTED = {1: "2.jpg", 2: "3.jpg", 3: "4.jpg"}


@pytest.mark.parametrize(
    ("images", "keys", "options", "expected"),
    [
        (SHIFTED, ["1.jpg", "2.jpg", "3.jpg"], {}, {"2.jpg": 0, "3.jpg": 1}),
        (SHIFTED, ["1.jpg", "2.jpg"], {"by": "id"}, {"2.jpg": 0}),
        (SHIFTED, ["1", "2"], {"by": "id"}, {"1": 0, "2": 1}),
        (SHIFTED, ["1", "2"], {"by": "name"}, {"2": 0}),
        ({1: "a.jpg"}, ["1.jpg"], {}, {}),
        ({0: "001.jpg", 1: "002.jpg"}, ["001", "002"], {}, {"001": 0, "002": 1}),
        ({7: "a.jpg"}, ["COCO_val2014_000007.jpg"], {}, {"COCO_val2014_000007.jpg": 0}),
        ({7: "COCO_val2014_9.jpg"}, ["COCO_val2014_7.jpg"], {}, {}),
        ({1: "a/1.jpg", 2: "a/2.jpg"}, ["a/1.jpg", "b/2.jpg"], {}, {"a/1.jpg": 0}),
        ({1: "x.jpg", 2: "y.jpg"}, ["x.jpg", "y.png"], {}, {"x.jpg": 0}),
        ({1: "train/x.jpg"}, ["test/x.jpg"], {}, {}),
        ({1: "cats/1.jpg"}, ["dogs/1.jpg"], {}, {}),
        ({1: "cats/1.jpg"}, ["dogs/1.jpg"], {"by": "stem"}, {"dogs/1.jpg": 0}),
        ({1: "/old/x.tif"}, ["C:\\new\\x.jpg"], {}, {}),
        ({1: "http://example.invalid/x.jpg?w=9"}, ["x.jpg"], {}, {"x.jpg": 0}),
        ({1: "http://example.invalid/up/x.jpg"}, ["all/x.jpg", "all/x.png"], {}, {"all/x.jpg": 0}),
        ({1: "http://example.invalid/a/x.jpg"}, ["a/x.jpg", "b/x.jpg"], {}, {"a/x.jpg": 0}),
        ({1: f"{UPLOAD}IMG_1_1.jpg"}, ["IMG_1.jpg", "IMG_1 (1).jpg"], {}, {"IMG_1 (1).jpg": 0}),
        (
            {1: f"{UPLOAD}Als_caf%C3%A9.jpg"},
            ["a/Al's caf\u00e9.jpg"],
            {},
            {"a/Al's caf\u00e9.jpg": 0},
        ),
        ({1: f"{UPLOAD}cafe.jpg"}, ["cafe\u0301.jpg"], {}, {"cafe\u0301.jpg": 0}),
        ({1: "a_1.jpg"}, ["a (1).jpg"], {}, {}),
        ({1: "/old/x.tif"}, ["C:\\new\\x.jpg"], {"by": "stem"}, {"C:\\new\\x.jpg": 0}),
        ({1: "caf\u00e9.JPG"}, ["cafe\u0301.jpg"], {}, {"cafe\u0301.jpg": 0}),
    ],
)
def test_what_a_key_stands_for(images, keys, options, expected):
    assert NameMatcher(images_of(images), **options).match(keys, "file") == expected


@pytest.mark.parametrize(
    ("images", "keys", "message"),
    [
        (SHIFTED, ["1", "2", "3"], "2 could be the photo 2.jpg, or 2 the id of 3.jpg"),
        ({1: "7.jpg"}, ["1", "7"], "7 could be the photo 7.jpg, or 1 the id of 7.jpg"),
        ({1: "x.jpg", 2: "x.png"}, ["x"], r"x could be x.jpg \(id 1\) or x.png \(id 2\)"),
        ({1: f"{UPLOAD}a_1.jpg"}, ["a 1.jpg", "a (1).jpg"], "could each be"),
        ({1: "http://example.invalid/up/x.jpg"}, ["a/x.jpg", "b/x.jpg"], "could each be"),
        ({1: "x.jpg"}, ["a/x.jpg", "b/x.jpg"], "a/x.jpg and b/x.jpg could each be"),
    ],
)
def test_a_doubt_shows_both_readings(images, keys, message):
    with pytest.raises(UserError, match=message):
        NameMatcher(images_of(images)).match(keys, "file")


def test_a_file_that_says_what_its_keys_are_is_believed_and_noted():
    report = ReadingReport()
    matcher = NameMatcher(images_of(SHIFTED), report=report)
    assert matcher.match("234", "f.h5", says="name") == {"2": 0, "3": 1, "4": 2}
    assert report.notes == ["f.h5: 3 images matched by file name, such as 2 to 2.jpg (id 1)"]
    assert matcher.match("123", "r.json", says="id") == {"1": 0, "2": 1, "3": 2}
    with pytest.raises(UserError, match="--match-by name"):
        matcher.match("23", "r.json", says="id")


@pytest.mark.parametrize("keys", [["0", "1", "2", "3", "4"], ["1", "50", "60", "70", "80"]])
def test_a_number_that_fits_by_chance_raises_no_doubt(keys):
    images = images_of(dict(enumerate(["1.jpg", "50.jpg", "60.jpg", "70.jpg", "80.jpg"])))
    assert NameMatcher(images).match(keys, "file") == {key: n for n, key in enumerate(keys)}
