"""Turn captions and region features into a dataset to train on."""

import argparse
import contextlib
import dataclasses
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from input_pipeline.building.build import write_dataset
from input_pipeline.building.feature_stream import Join
from input_pipeline.building.image_sizes import Sizes
from input_pipeline.building.options import CaptionOptions, add_caption_flags
from input_pipeline.building.same_schema import Original
from input_pipeline.building.splits import with_given_splits
from input_pipeline.building.summary import summarise
from input_pipeline.data import store
from input_pipeline.data.assets import Assets
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import UserError
from input_pipeline.flags import alone
from input_pipeline.readers import recognise
from input_pipeline.readers.array_folder import read_box_folder
from input_pipeline.readers.captions import read_captions_files
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.options import existing
from input_pipeline.relations.classifier import RelationClassifier

_Path: TypeAlias = str | os.PathLike[str]


def prepare_dataset(
    captions: _Path | Sequence[_Path],
    features: _Path | Sequence[_Path],
    out: _Path,
    *,
    boxes: _Path | None = None,
    graphs: _Path | None = None,
    graph_names: _Path | None = None,
    relation_model: _Path | None = None,
    scenes: _Path | None = None,
    image_info: _Path | Sequence[_Path] = (),
    photos: _Path | None = None,
    like: _Path | None = None,
    **caption_options: Any,
) -> Dataset:
    """What `tcic-jax prepare` does. Each of its flags is a keyword here."""
    options = CaptionOptions(**caption_options)
    if graphs and relation_model:
        raise UserError("--graphs and --relation-model each give the relations. Give only one.")
    if graph_names and not graphs:
        raise UserError("--graph-names names the numbers in --graphs. Give both, or neither.")
    # Every path is checked before any long read.
    feature_files = [existing(path, "--features") for path in _several(features)]
    info_files = [existing(path, "--image-info") for path in _several(image_info)]
    extra_files = {"boxes": boxes, "graphs": graphs, "graph-names": graph_names, "scenes": scenes}
    given = extra_files | {"photos": photos, "like": like, "relation-model": relation_model}
    paths = {flag: existing(path, f"--{flag}") for flag, path in given.items() if path}
    original = Original.load(paths["like"]) if like else None
    options = original.checked(options) if original else options
    if options.facts == ("none",):
        options = dataclasses.replace(options, facts=())
    classifier = None
    if relation_model:
        classifier = RelationClassifier.load(Assets.in_folder(paths["relation-model"]))

    out, report = Path(out).expanduser(), options.new_report()
    with store.new_dataset(out) as writer, contextlib.ExitStack() as opened:
        images = read_captions_files([os.fspath(f) for f in _several(captions)], options, report)
        images = with_given_splits(images, options, report)
        matcher = NameMatcher(images, options.match_by, report)
        sizes = Sizes(matcher, info_files, paths.get("photos"), report)
        extras = {}
        if boxes:
            extras["boxes"] = read_box_folder(paths["boxes"])
        if graphs:
            names = paths.get("graph-names")
            extras["graphs"] = recognise.open_graphs(
                paths["graphs"], names, options.encoding, report
            )
        if scenes:
            extras["scenes"] = recognise.open_scenes(paths["scenes"], opened)
        files = [recognise.open_features(path, opened) for path in feature_files]
        scale = original.schema.feature_scale if original else None
        join = Join(matcher, files, extras, sizes, report, scale)
        store.check_free_space(out, join.stored_bytes)
        stream = join.stream()
        write_dataset(writer, join.images, stream, options, report, classifier, original)
    return Dataset(out)


def _several(paths: _Path | Sequence[_Path]) -> Sequence[_Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --captions FILE... --features PATH... --out DATASET [options]"
    parser.epilog = "Formats are recognised from their content."

    def add(flag: str, metavar: str, help_: str, **options: Any) -> None:
        if metavar.endswith("..."):
            options |= {"nargs": "+", "action": "extend", "default": []}
        parser.add_argument(flag, metavar=metavar.rstrip("."), help=help_, **options)

    add("--captions", "FILE...", "JSON, a table, a folder, tfds:NAME", required=True)
    add("--features", "PATH...", "TSV, HDF5, or a folder of .npz or .npy", required=True)
    add("--out", "DATASET", "a new folder", required=True)
    add("--boxes", "DIR", "a folder of .npy boxes")
    add("--graphs", "PATH", "SGAE, Scene-Graph-Benchmark or JSON Lines")
    add("--graph-names", "FILE", "their names, if not beside them")
    add("--relation-model", "DIR", "or predict graphs, with what train_relations wrote")
    add("--scenes", "FILE", "scene probabilities, HDF5 or .npz")
    add("--image-info", "FILE...", "COCO JSON with the sizes that pixel boxes need")
    add("--photos", "DIR", "or the photos, to read the sizes from")
    add("--like", "DATASET_OR_RUN", "use its vocabulary, concepts and numbering")
    add_caption_flags(parser)


def run(args: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as Ctrl-C
    print(summarise(prepare_dataset(**vars(args))))


main = alone("input_pipeline.prepare", __doc__, add_arguments, run)
if __name__ == "__main__":
    main()
