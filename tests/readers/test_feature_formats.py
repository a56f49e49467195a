import dataclasses
import json
import urllib.parse

import numpy as np
import pytest
from PIL import ExifTags, Image

from input_pipeline.readers.validation import MAX_ROW_BYTES
from tests.readers import files
from tests.readers.files import assert_holds, assert_same_batches, bottom_up_row, left_out


def cocobu(shop, features, boxes):
    return {
        "features": files.write_folder(shop / "att", shop.photos, features),
        "boxes": files.write_folder(shop / "box", shop.photos, boxes),
    }


def meshed_memory(shop):
    return files.write_hdf5(shop / "m2.hdf5", shop.photos, ("features", "boxes"), key="id")


def x_modaler(photo):
    width, height = photo.size
    return {"features": photo.features, "boxes": photo.boxes, "image_h": height, "image_w": width}


def photo_folder(shop):
    (shop / "photos/val2014").mkdir(parents=True)
    for photo in shop.photos[1:]:
        Image.new("L", photo.size).save(shop / "photos/val2014" / photo.name)
    on_its_side, exif = shop.photos[0], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("L", on_its_side.size[::-1]).save(shop / "photos" / on_its_side.name, exif=exif)
    return shop / "photos"


def untidy_tsv(shop):
    rows = [bottom_up_row(photo).split() for photo in shop.photos]
    lines = ["\t".join([*row[:4], *(f"b'{cell}'" for cell in row[4:])]) + "\n" for row in rows]
    return files.write_lines(shop / "f.tsv", ["\ufeffimage_id\timage_w", *lines])


FEATURE_FILES = {
    "lxmert": lambda shop: {"features": files.write_lxmert(shop / "f", shop.photos)},
    "ours": lambda shop: {"features": files.write_hdf5(shop / "f", shop.photos)},
    "tsv with a header, blank lines and b''": lambda shop: {"features": untidy_tsv(shop)},
    "several files": lambda shop: {
        "features": [
            files.write_bottom_up(shop / "f.tsv.0", shop.photos[:3:-1]),
            files.write_bottom_up(shop / "f.tsv.1", shop.photos[2:4]),
            files.write_hdf5(shop / "f.h5", shop.photos[:2], key="name"),
        ]
    },
    "cocobu, relative": lambda shop: cocobu(shop, lambda p: p.features, lambda p: p.shares),
    "cocobu, sizes from image info": lambda shop: {
        **cocobu(shop, lambda p: {"feat": p.features}, lambda p: p.boxes),
        "image_info": files.write_coco(shop / "info.json", shop.photos, annotated=False),
    },
    "cocobu, sizes from photos": lambda shop: {
        **cocobu(shop, lambda p: {"z": p.features}, lambda p: p.boxes),
        "photos": photo_folder(shop),
    },
    "x-modaler": lambda shop: {"features": files.write_folder(shop / "f", shop.photos, x_modaler)},
    "meshed-memory, sizes from captions": lambda shop: {
        "features": meshed_memory(shop),
        "captions": files.write_coco(shop / "coco.json", shop.photos),
        "splits": files.write_karpathy(shop / "karpathy.json", shop.photos),
    },
}


@pytest.mark.parametrize("write", FEATURE_FILES.values(), ids=FEATURE_FILES)
def test_each_format_gives_the_batches_of_the_bottom_up_tsv(shop, write):
    dataset = shop.prepare(**write(shop))
    assert_holds(dataset, shop.photos)
    assert_same_batches(dataset, shop.prepare())


def test_a_grid_becomes_regions_without_boxes(shop):
    for photo in shop.photos:
        photo.features = np.arange(48, dtype=np.float32).reshape(6, 8) / 32 + photo.id % 3
    grids = files.write_folder(shop / "f", shop.photos, lambda p: p.features.reshape(2, 3, 8))
    assert_holds(shop.prepare(features=grids), shop.photos, boxes=False)
    assert "without boxes" in shop.summary


def test_pixel_boxes_need_sizes(shop):
    features = meshed_memory(shop)
    shop.refuses("m2.hdf5, image 100", "--image-info", "--photos", features=features)


def changed(photo, **values):
    return bottom_up_row(dataclasses.replace(photo, **values))


BAD_ROWS = {
    "cut": (lambda p: bottom_up_row(p)[:-6], "truncated"),
    "cut to a narrower width": (lambda p: changed(p, features=p.features[:, :6]), "width 6"),
    "cut before the features": (lambda p: bottom_up_row(p)[:30], "5 columns"),
    "stray bytes": (lambda p: bottom_up_row(p)[:-20] + "??" + bottom_up_row(p)[-20:], "corrupt"),
    "nan": (lambda p: changed(p, features=p.features * np.nan), "not finite"),
    "overflow": (lambda p: changed(p, features=p.features * 1e6), "out of scale"),
    "no regions": (lambda p: f"{p.id}\t640\t480\t0\t\t", "no regions"),
    "boxes outside": (lambda p: changed(p, size=(100, 100)), "outside the image"),
    "no size": (lambda p: changed(p, size=(0, 0)), "size"),
    "corner and extent": (lambda p: changed(p, boxes=p.boxes[:, [2, 3, 0, 1]]), "before it starts"),
    "too many regions": (
        lambda p: changed(p, features=np.ones((1025, 8), "f4"), boxes=np.ones((1025, 4), "f4")),
        "limit of 1,024",
    ),
}


@pytest.mark.parametrize(("spoil", "cause"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_a_bad_row_is_named_or_skipped_and_listed(shop, spoil, cause):
    first, *rest = shop.photos
    features = files.write_lines(shop / "f.tsv", [spoil(first), *map(bottom_up_row, rest)])
    shop.refuses("f.tsv, line 1, image 7", cause, "--skip-bad-rows", features=features)
    dataset = shop.prepare(features=features, skip_bad_rows=True)
    assert "f.tsv, line 1, image 7" in shop.summary
    shop.photos = rest
    assert dataset.fingerprint == shop.prepare().fingerprint


def test_files_like_the_public_test2014_ones_are_usable(shop):
    rows = [bottom_up_row(photo) for photo in shop.photos]
    features = [
        files.write_lines(shop / "test.tsv.0", [*rows[:3], rows[3][:-9]]),
        files.write_lines(shop / "test.tsv.1", rows[2:]),
    ]
    dataset = shop.prepare(features=features, skip_bad_rows=True)
    assert_holds(dataset, shop.photos)
    assert {reason: len(items) for reason, items in left_out(dataset).items()} == {
        "exact repeats of a row": 1,
        "bad rows": 1,
    }


def test_a_repeated_id_with_other_values_is_refused(shop):
    other = dataclasses.replace(shop.photos[1], features=shop.photos[1].features + 1)
    features = files.write_bottom_up(shop / "f.tsv", [*shop.photos, other])
    shop.refuses("line 7, image 38", "repeated", "line 2", features=features)
    assert_holds(shop.prepare(features=features, skip_bad_rows=True), shop.photos)


@pytest.mark.parametrize(("width", "recipe", "cause"), [(4, "a", "width 4"), (8, "b", "made by b")])
def test_files_from_two_extractors_are_refused_even_when_skipping(shop, width, recipe, cause):
    features = [
        files.write_hdf5(shop / "a.h5", shop.photos[:3], recipe='"a"'),
        files.write_hdf5(shop / "b.h5", files.make_photos(width=width)[3:], recipe=f'"{recipe}"'),
    ]
    shop.refuses("a.h5", "b.h5", cause, features=features, skip_bad_rows=True)


def test_an_endless_row_is_refused(shop):
    with files.write_bottom_up(shop / "f.tsv", shop.photos).open("ab") as file:
        file.write(b"99\t" + b"A" * 600)
        file.truncate(100 * MAX_ROW_BYTES)  # sparse
    shop.refuses("line 7, image 99", "limit", features=shop / "f.tsv")


def test_features_of_other_images_are_counted(shop):
    dataset = shop.prepare(captions=files.write_karpathy(shop / "c.json", shop.photos[:4]))
    assert_holds(dataset, shop.photos[:4])
    assert "features of other images: 2" in shop.summary


def test_a_captioned_image_without_features_is_refused_or_left_out(shop):
    features = files.write_hdf5(shop / "f.h5", shop.photos[1:])
    shop.refuses("f.h5", shop.photos[0].name, "images[0]", "--skip-missing", features=features)
    dataset = shop.prepare(features=features, skip_missing=True)
    assert_holds(dataset, shop.photos[1:])
    assert left_out(dataset) == {"images with no features": [shop.photos[0].name]}


def test_ids_that_match_nothing_are_shown_from_both_sides(shop):
    others = [dataclasses.replace(photo, id=photo.id + 5000) for photo in shop.photos]
    features = files.write_bottom_up(shop / "f.tsv", others)
    shop.refuses("5007", shop.photos[0].name, features=features, skip_missing=True)


def test_photos_of_one_name_in_two_folders_are_told_apart(shop):
    rows = [["file_name", "text", "split"]]
    for number, photo in enumerate(shop.photos):
        path = f"folder{number % 2}/{number // 2}"
        photo.escaped, photo.bare = urllib.parse.quote(path, safe=""), number
        rows += [[f"{path}.jpg", caption, photo.split] for caption in photo.captions]
    table = files.write_lines(shop / "t.csv", [files.table_text(rows)])
    features = files.write_hdf5(shop / "f.h5", shop.photos, key="escaped")
    assert_holds(shop.prepare(captions=table, features=features), shop.photos)
    features = files.write_hdf5(shop / "bare.h5", shop.photos, key="bare")
    shop.refuses("0 could be folder0/0.jpg or folder1/0.jpg", captions=table, features=features)


def test_keys_that_could_be_ids_or_names_need_a_choice(shop):
    document = json.loads(files.write_karpathy(shop / "c.json", shop.photos).read_text())
    for entry, other in zip(document["images"], shop.photos[::-1], strict=True):
        entry["filename"] = f"{other.id}.jpg"
    captions = files.write_json(shop / "c.json", document)
    shop.refuses("--match-by", captions=captions)
    for match_by, photo in (("id", shop.photos[0]), ("name", shop.photos[-1])):
        dataset = shop.prepare(captions=captions, match_by=match_by)
        stored = dataset[dataset.ids.index(shop.photos[0].id)].features
        np.testing.assert_array_equal(stored, photo.features.astype(np.float16))


def test_what_is_no_feature_file_is_refused(shop):
    shop.refuses("clean.json is not a feature file", features=shop / "clean.json")
    shop.refuses("absent.h5 does not exist", "--features", features=shop / "absent.h5")
    shop.refuses("no <image>.npy", features=shop.folder)
    pooled = files.write_folder(shop / "fc", shop.photos, lambda photo: photo.features[0])
    shop.refuses("100.npy", "(regions, width)", features=pooled)
