import collections

from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.building.splits import complete_splits
from input_pipeline.readers.records import CaptionedImage, Report
from tests.readers import files
from tests.readers.files import assert_holds, left_out


def drawn(names, seed=0):
    images = [CaptionedImage(name, name, "", ("a dog",)) for name in names]
    return {image.id: image.split for image in complete_splits(images, seed, Report())}


@given(st.lists(st.text(min_size=1), unique=True).flatmap(st.permutations), st.integers(0, 9))
def test_a_drawn_split_is_stable_when_rows_are_added_or_reordered(names, seed):
    assert drawn(sorted(names)[::2], seed).items() <= drawn(names, seed).items()


def test_a_drawn_split_holds_out_two_tenths_by_its_seed():
    names = [f"{number}.jpg" for number in range(5000)]
    counts = collections.Counter(drawn(names).values())
    assert 430 < counts["val"] < 570 and 430 < counts["test"] < 570
    assert drawn(names) != drawn(names, seed=1)
    spelled_otherwise = [f"COCO_val2014_{number:012}.jpg" for number in range(5000)]
    assert list(drawn(names).values()) == list(drawn(spelled_otherwise).values())


def test_only_a_drawn_split_is_announced(shop):
    shop.prepare(captions=files.write_coco(shop / "c.json", shop.photos), split_seed=3)
    assert "seed 3" in shop.summary and "not comparable with published scores" in shop.summary
    shop.prepare()
    assert "comparable" not in shop.summary


def test_whole_captions_files_can_be_splits(shop):
    train, val, test = ([p for p in shop.photos if p.split == s] for s in ("train", "val", "test"))
    test[0].captions = []
    paths = [
        files.write_coco(shop / "captions_train2014.json", train),
        files.write_coco(shop / "captions_val2014.json", val),
        files.write_coco(shop / "others.json", test, annotated=False),
    ]
    shop.refuses("others.json", "test=", captions=paths, splits=paths)
    dataset = shop.prepare(captions=paths, splits=[*paths[:2], f"test={paths[2]}"])
    assert_holds(dataset, shop.photos)


def test_a_table_of_splits_overrides_those_of_the_captions(shop):
    captions = files.write_karpathy(shop / "c.json", shop.photos)
    shop.photos[0].split = "val"
    rows = ["Image;Split", *(f"{photo.stem};{photo.split.upper()}" for photo in shop.photos)]
    splits = files.write_lines(shop / "s.csv", rows)
    assert_holds(shop.prepare(captions=captions, splits=splits), shop.photos)


def test_unlisted_images_are_left_out_and_withheld_test_captions_are_not_needed(shop):
    shop.photos[4].captions = []
    dataset = shop.prepare(
        captions=files.write_tokens(shop / "tokens.txt", shop.photos),
        splits=files.write_split_lists(shop, shop.photos[1:]),
    )
    assert_holds(dataset, shop.photos[1:])
    assert left_out(dataset)["images that --splits does not list"] == [shop.photos[0].name]


def test_an_image_in_two_lists_is_refused(shop):
    again = files.write_lines(shop / "val.txt", ["", shop.photos[0].id])
    splits = [*files.write_split_lists(shop, shop.photos), again]
    shop.refuses("val.txt, line 2, image 7", "trainImages.txt, line 1", splits=splits)


def test_a_list_that_matches_nothing_is_refused(shop):
    splits = files.write_lines(shop / "train.txt", ["other.jpg"])
    shop.refuses("other.jpg", shop.photos[0].name, splits=splits)


def test_images_of_a_file_without_captions_are_test_images(shop):
    dataset = shop.prepare(captions=files.write_coco(shop / "i.json", shop.photos, annotated=False))
    assert dataset.splits.tolist() == ["test"] * 6
    assert "No recipe can train" in shop.summary
