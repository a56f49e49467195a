"""With DETR and SigLIP themselves, which are downloaded on first use."""

import functools
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from input_pipeline import Dataset, UserError, prepare
from input_pipeline.encoders.pretrained import require_extra
from input_pipeline.photos import extractor as defaults
from input_pipeline.photos.annotator import PhotoAnnotator
from input_pipeline.photos.batches import annotate
from input_pipeline.photos.extractor import Extractor, Pretrained
from input_pipeline.photos.places import PLACES
from tests.conftest import skip_or_fail
from tests.photos.studio import command, draw, run_extract, write_photos
from tests.photos.test_caption import verb
from tests.readers.files import write_json
from tests.support import PACKAGES, tiny_config

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def extractor():
    try:
        require_extra()
    except UserError as error:
        skip_or_fail(str(error))
    return Extractor(Pretrained.find(defaults.ENCODER), Pretrained.find(defaults.DETECTOR))


@pytest.fixture(scope="module")
def models(extractor):
    return PhotoAnnotator(extractor, ["features", "scenes"], {})


def arrays_of(models, photos, batch_size=None):
    return [photo.arrays for batch in annotate(models, photos, batch_size) for photo in batch]


def test_the_whole_photo_gets_siglips_own_embedding_and_scenes(extractor, models):
    import torch
    import transformers

    folder, photo = extractor.encoder.folder("encoder"), draw("blue", (300, 200))
    prompts = {"sky": "a sky", "arena/hockey": "a hockey arena", "ocean": "an ocean"}
    text = [f"a photo of {words}." for words in prompts.values()]
    processor = transformers.AutoProcessor.from_pretrained(folder)
    padded = {"padding": "max_length", "max_length": 64}
    bicubic = {"resample": Image.Resampling.BICUBIC}  # which we use for every encoder
    inputs = processor(text=text, images=photo, return_tensors="pt", **padded, **bicubic)
    with torch.inference_mode():
        expected = transformers.AutoModel.from_pretrained(folder)(**inputs)
    (found,) = arrays_of(models, [photo])
    assert found["features"][0] @ expected.image_embeds[0].numpy() / 768**0.5 > 0.999
    scenes = found["scenes"][[PLACES.index(place) for place in prompts]]
    logits = expected.logits_per_image[0].numpy()
    np.testing.assert_allclose(np.log(scenes / scenes[0]), logits - logits[0], atol=0.2)  # bfloat16


def test_any_shape_works_and_the_batch_does_not_matter(extractor, in_float32):
    # In bfloat16, another batch size rounds otherwise.
    models = PhotoAnnotator(extractor, ["features", "scenes"], {})
    photos = [Image.new("RGB", (1, 1)), draw(size=(3000, 20)), draw("green"), draw("blue")]
    together = arrays_of(models, photos, 4)
    for photo, found in zip(photos, together, strict=True):
        assert found["size"].tolist() == list(photo.size)
        assert np.isfinite(found["features"]).all()
    for field, values in arrays_of(models, photos[3:])[0].items():
        np.testing.assert_allclose(together[3][field], values, atol=0.01)


def test_a_photo_with_no_detections_keeps_its_fixed_regions(extractor):
    models = PhotoAnnotator(
        Extractor(extractor.encoder, extractor.detector, min_score=1), ["features"], {}
    )
    (found,) = arrays_of(models, [draw()])
    assert [models.names["labels"][n] for n in found["labels"]] == ["image", *["quadrant"] * 4]


def test_it_sees_what_is_in_real_photos(models, real_data):
    photo = Image.open(real_data / "coco/photos/000000000802.jpg")
    (found,) = arrays_of(models, [photo])
    box_of = dict(zip(found["labels"][::-1], found["boxes"][::-1], strict=True))
    oven, fridge = (box_of[models.names["labels"].index(n)] for n in ("oven", "refrigerator"))
    assert oven[2] < 0.5 < fridge[0]
    assert PLACES[found["scenes"].argmax()] == "kitchen"
    listed = (real_data / "formats/places365/categories_places365.txt").read_text().split()[::2]
    assert [name[3:] for name in listed] == list(PLACES)


def test_the_cells_of_a_grid_are_named(extractor, real_data):
    models = PhotoAnnotator(Extractor(extractor.encoder, grid=3), ["features"], {})
    (found,) = arrays_of(models, [Image.open(real_data / "coco/photos/000000000802.jpg")])
    cells = np.array(models.names["labels"])[found["labels"][1:]].reshape(3, 3)
    assert "oven" in cells[:, 0]
    assert "refrigerator" in cells[:, 2]


def test_models_come_from_a_folder_and_are_known_by_their_files(extractor, tmp_path):
    copy = shutil.copytree(extractor.detector.folder("detector"), tmp_path / "detector")
    own = Pretrained.find(str(copy))
    assert (own.revision, own.sha256) == (None, extractor.detector.sha256)
    assert len(extractor.detector.revision) == 40
    moved = copy.rename(tmp_path / "moved")
    with pytest.raises(UserError, match="Name a copy of it with --detector"):
        own.folder("detector")
    assert own.folder("detector", str(moved)) == moved
    with pytest.raises(UserError, match="its files differ"):
        extractor.encoder.folder("encoder", str(moved))

    photos = write_photos(tmp_path / "photos", ["a.png"])
    refusal = functools.partial(run_extract, photos, tmp_path / "f.h5", "--scenes-only", status=2)
    assert "cannot be loaded as the encoder" in refusal("--encoder", moved)[1]
    assert "has no config.json" in refusal("--encoder", photos)[1]
    assert "is not a folder" in refusal("--encoder", tmp_path / "absent")[1]


def test_from_photos_to_an_export_that_captions_them(extractor, real_data, tmp_path):
    flickr, photos = real_data / "flickr8k", tmp_path / "photos"
    listed = json.loads((flickr / "dataset_flickr8k.json").read_text())["images"]
    # Copies of photos whose one caption is learnt by heart get captions that tell them apart.
    images = []
    for split in ("train", "val"):
        (photos / split).mkdir(parents=True)
        for image in [image for image in listed if image["split"] == "train"][:6]:
            name, first = f"{split}_{image['filename']}", image["sentences"][:1]
            shutil.copy(flickr / "photos" / image["filename"], photos / split / name)
            images.append(
                {"filename": name, "imgid": len(images), "split": split, "sentences": first}
            )
    run_extract(photos, tmp_path / "f.h5")
    options = {
        "captions": write_json(tmp_path / "captions.json", {"images": images}),
        "features": tmp_path / "f.h5",
        "min-count": 1,
        "out": tmp_path / "dataset",
    }
    command(prepare.main, *(f"--{name}={value}" for name, value in options.items()))
    dataset, expected = Dataset(tmp_path / "dataset"), {}
    default = Extractor(extractor.encoder, grid=7, objects=8)
    assert dataset.schema.sources["features"] == default.source
    for family, package in PACKAGES.items():
        changes = {
            "rl__steps": 0,
            **dict.fromkeys(["xe__steps", "eval_every", "checkpoint_every"], 200),
        }
        changes |= {"xe__learning_rate": 0.005, "model__dropout": 0.0}
        captioner = package.train(tiny_config(family, dataset, **changes), tmp_path / family)
        expected[family] = captioner.caption(dataset.examples("val"))
        assert len(set(expected[family])) > 2
        verb(family, "export", "--workdir", tmp_path / family, "--out", tmp_path / f"{family}_out")
        shutil.rmtree(tmp_path / family)
    shutil.rmtree(dataset.path)

    for family in PACKAGES:
        arguments = ["caption", "--workdir", tmp_path / f"{family}_out", "--json", photos / "val"]
        lines = verb(family, *arguments)[0].splitlines()
        assert [json.loads(line)["caption"] for line in lines] == expected[family]
