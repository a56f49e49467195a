import collections

from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.splits import NO_HISTORY, History, settle_splits
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from tests.readers import files
from tests.readers.files import assert_holds, left_out


def drawn(names, seed=0, given=(), history=NO_HISTORY):
    images = [CaptionedImage(name, name, dict(given).get(name, ""), ("a dog",)) for name in names]
    options = CaptionOptions(split_seed=seed)
    splits = settle_splits(images, range(len(images)), options, ReadingReport(), history)
    return dict(zip(names, splits, strict=True))


@given(st.lists(st.text(min_size=1), unique=True).flatmap(st.permutations), st.integers(0, 9))
def test_a_drawn_split_is_stable_when_rows_are_added_or_reordered(names, seed):
    first = [f"first {number}" for number in range(300)]
    assert drawn(first + sorted(names)[::2], seed).items() <= drawn(names + first, seed).items()


@given(st.integers(2, 25), st.integers(0, 999))
def test_a_small_collection_has_train_and_val(count, seed):
    assert {"train", "val"} <= set(drawn([f"{n}.jpg" for n in range(count)], seed).values())


@given(st.integers(60, 300), st.integers(0, 999))
def test_val_is_large_enough_to_choose_by_and_never_takes_a_training_image_later(count, seed):
    names = [f"{n}.jpg" for n in range(count + 50)]
    first, later = drawn(names[:count], seed), drawn(names, seed)
    assert [*first.values()].count("val") >= 20
    assert all(later[name] == "train" for name in first if first[name] == "train")
    only_test = drawn(names, seed, dict.fromkeys(names, "train") | {names[0]: "test"})
    assert [*only_test.values()].count("val") == max(20, round(0.1 * (len(names) - 1)))


def test_test_images_and_drafts_do_not_make_a_small_training_set_seem_large():
    names = [f"{number}.jpg" for number in range(85)]
    given = dict.fromkeys(names[:24], "train") | dict.fromkeys(names[24:], "test")
    assert [*drawn(names, given=given).values()].count("train") == 22
    old = drawn(names[:25])
    assert old.items() <= drawn(names, history=History(old, drafted=names[25:])).items()


def test_val_grows_by_new_images_and_never_by_a_models_drafts():
    names = [f"{number}.jpg" for number in range(150)]
    old = drawn(names[:50])
    splits = drawn(names, history=History(old, drafted=names[50:120]))
    assert old.items() <= splits.items() and [*splits.values()].count("val") == 20
    assert {splits[name] for name in names[50:120]} == {"train"}


def test_added_images_train_unless_the_split_was_drawn():
    names = [f"{number}.jpg" for number in range(600)]
    old = drawn(names[:300])
    assert drawn(names, given=old) == dict.fromkeys(names, "train") | old
    assert drawn(names, history=History(old)) == drawn(names)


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


def test_unlisted_images_need_a_flag_and_withheld_test_captions_are_not_needed(shop):
    shop.photos[4].captions = []
    given = {
        "captions": files.write_tokens(shop / "tokens.txt", shop.photos),
        "splits": files.write_split_lists(shop, shop.photos[1:]),
    }
    shop.refuses(shop.photos[0].name, "--add-unlisted", "--skip-unlisted", **given)
    assert_holds(shop.prepare(add_unlisted=True, **given), shop.photos)
    dataset = shop.prepare(skip_unlisted=True, **given)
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
    assert "no captioned train images" in shop.summary


def test_a_json_map_gives_splits(shop):
    by_split = {s: [p.name for p in shop.photos if p.split == s] for s in ("train", "val", "test")}
    captions = files.write_tokens(shop / "tokens.txt", shop.photos)
    for document in (by_split, {photo.stem: photo.split for photo in shop.photos}):
        splits = files.write_json(shop / "s.json", document)
        assert_holds(shop.prepare(captions=captions, splits=splits), shop.photos)


def test_val_fraction_takes_val_from_train_alone_in_any_order(shop):
    shop.refuses("val split of its own", val_fraction=0.4)
    shop.photos[2].split = "train"
    assert collections.Counter(shop.prepare().splits.tolist()) == {"train": 4, "val": 1, "test": 1}
    assert "1 of the 5 training images went to val" in shop.summary
    dataset = shop.prepare(val_fraction=0.4)
    assert collections.Counter(dataset.splits.tolist()) == {"train": 3, "val": 2, "test": 1}
    assert dataset.splits[4] == "test"
    assert "2 of the 5 training images went to val" in shop.summary
    shop.photos.reverse()
    assert shop.prepare(val_fraction=0.4).fingerprint == dataset.fingerprint
    shop.refuses("leave none", val_fraction=0.95)
