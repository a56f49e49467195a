"""Round trips of generated data, and files that were cut or mangled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.readers import files
from tests.readers.test_caption_formats import CAPTION_FILES
from tests.readers.test_graphs_and_scenes import (
    TRIPLETS,
    give_scenes,
    named_relations,
    write_graph_lines,
    write_sgae,
    write_sgb,
)

TEXT = st.text(st.sampled_from(',;|\t"\n\r\\ #') | st.characters(categories=["L", "M", "N", "P"]))


@given(
    captions=st.lists(TEXT.map("a ".__add__), min_size=1, max_size=3),
    features=arrays(np.float32, (3, 8), elements=st.floats(-16, 16, width=32)).filter(
        lambda features: np.abs(features).max() > 0.5  # or they are out of the others' scale
    ),
    delimiter=st.sampled_from(",;|\t"),
    write=st.sampled_from([files.write_bottom_up, files.write_lxmert, files.write_hdf5]),
)
def test_any_captions_and_features_come_back(new_shop, captions, features, delimiter, write):
    shop = new_shop()
    photo = shop.photos[0]
    photo.captions, photo.features, photo.boxes = captions, features, photo.boxes[:3]
    table = files.table_text(
        files.table_rows(shop.photos), delimiter=delimiter, lineterminator="\r\n"
    )
    (shop / "t.csv").write_bytes(table.encode())
    dataset = shop.prepare(captions=shop / "t.csv", features=write(shop / "f", shop.photos))
    photo.captions = [" ".join(caption.split()) for caption in captions]
    files.assert_holds(dataset, shop.photos)


def write_scenes(shop):
    np.savez(shop / "s.npz", ids=[p.id for p in shop.photos], probabilities=give_scenes(shop))
    return shop / "s.npz"


def folder_of(arrays_of):
    return lambda shop: files.write_folder(shop / "f", shop.photos, arrays_of)


# Formats in which any cut shows. A table that is cut between two words is still a table.
WHOLE_OR_NOTHING = {
    "karpathy": ("captions", lambda shop: files.write_karpathy(shop / "f", shop.photos)),
    "bottom-up": ("features", lambda shop: files.write_bottom_up(shop / "f", shop.photos)),
    "lxmert": ("features", lambda shop: files.write_lxmert(shop / "f", shop.photos)),
    "hdf5": ("features", lambda shop: files.write_hdf5(shop / "f", shop.photos)),
    "npz": ("features", folder_of(lambda photo: {"feat": photo.features})),
    "npy": ("boxes", folder_of(lambda photo: photo.shares)),
    "sgae": ("graphs", write_sgae),
    "sgb": ("graphs", write_sgb),
    "graph lines": ("graphs", write_graph_lines),
    "scenes": ("scenes", write_scenes),
}
ALL_FORMATS = WHOLE_OR_NOTHING | {
    name: ("captions", lambda shop, write=CAPTION_FILES[name]: write(shop / "f", shop.photos))
    for name in ("coco", "tokens", "csv", "json lines", "flickr30k", "a list in a cell")
}
PLACES = st.integers(0, 999).map(lambda thousandths: thousandths / 1000)


def spoil(path, change):
    file = (
        path / "7.npy" if (path / "7.npy").exists() else path / "7.npz" if path.is_dir() else path
    )
    file.write_bytes(change(file.read_bytes()))
    return path


@pytest.mark.parametrize("name", WHOLE_OR_NOTHING)
@settings(max_examples=15)
@given(place=PLACES)
def test_a_cut_file_is_refused_or_lost_nothing(new_shop, name, place):
    shop, (flag, write) = new_shop(), WHOLE_OR_NOTHING[name]
    path = spoil(write(shop), lambda content: content[: int(place * len(content))])
    if (dataset := shop.attempt(**{flag: path})) is None:
        assert str(path) in shop.messages
    else:
        files.assert_holds(dataset, shop.photos)
        assert flag != "graphs" or named_relations(dataset, 5) == TRIPLETS


# HDF5 is left out: its C library does not promise to survive damaged metadata.
@pytest.mark.parametrize("name", sorted(ALL_FORMATS.keys() - {"hdf5"}))
@settings(max_examples=20)
@given(
    place=PLACES,
    removed=st.integers(0, 4),
    inserted=st.binary(max_size=2) | st.sampled_from([bytes([byte]) for byte in b'"\t\n,[{-0']),
    skip=st.sampled_from([None, True]),
)
def test_a_mangled_file_never_gives_a_traceback(new_shop, name, place, removed, inserted, skip):
    def mangle(content):
        start = int(place * len(content))
        return content[:start] + inserted + content[start + removed :]

    shop, (flag, write) = new_shop(), ALL_FORMATS[name]
    options = {flag: spoil(write(shop), mangle), "skip_bad_rows": skip}
    if flag == "captions":  # fixed splits, and so too few training images to fit concepts
        options["splits"] = files.write_split_lists(shop, shop.photos)
    if (dataset := shop.attempt(**options)) is None:
        assert str(shop.folder) in shop.messages
    elif flag == "features":
        # Base64 has no checksum, so the damage may change one image's values, but no other's.
        intact = {photo.features.astype(np.float16).tobytes() for photo in shop.photos}
        assert sum(dataset[n].features.tobytes() not in intact for n in range(len(dataset))) <= 1
