"""Turn captions and region features into a dataset to train on."""

import argparse
import contextlib
import signal
from collections.abc import Sequence
from pathlib import Path

from input_pipeline import flags
from input_pipeline.building.build import build_dataset
from input_pipeline.building.feature_stream import Join
from input_pipeline.building.image_sizes import Sizes
from input_pipeline.building.same_schema import Original
from input_pipeline.building.splits import (
    apply_split_files,
    complete_splits,
    note_named_splits,
    take_validation,
)
from input_pipeline.building.summary import summarise
from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import UserError, command_line, some_of
from input_pipeline.readers import recognise
from input_pipeline.readers.array_folder import read_box_folder
from input_pipeline.readers.captions import read_captions
from input_pipeline.readers.image_names import MATCH_BY, Matcher
from input_pipeline.readers.plain_text import read_text
from input_pipeline.readers.records import CaptionedImage, ReadingReport, RowFile
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.text.tokenizer import KINDS, Tokenizer

_MIN_COUNT = 5


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    with command_line():
        print(summarise(_prepare(args)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m input_pipeline.prepare",
        usage="%(prog)s --captions FILE... --features PATH... --out DATASET [options]",
        description=f"{__doc__} Formats are recognised from their content.",
    )

    def add(flag: str, metavar: str, help_: str, **options: object) -> None:
        if metavar.endswith("..."):
            options |= {"nargs": "+", "action": "extend", "default": []}
        options = {"type": flags.path, "metavar": metavar.rstrip("."), "help": help_, **options}
        parser.add_argument(flag, **options)  # type: ignore[arg-type]

    add("--captions", "FILE...", "JSON, a table, a folder, tfds:NAME", type=str, required=True)
    add("--features", "PATH...", "TSV, HDF5, or a folder of .npz or .npy", required=True)
    add("--out", "DATASET", "a new folder", required=True)
    add("--splits", "PATH...", "lists of images, each as PATH or SPLIT=PATH", type=str)
    add("--split-seed", "N", "for data without splits (0)", type=int, default=0)
    add("--val-fraction", "F", "take val out of train, such as 0.1", type=flags.fraction)
    add("--boxes", "DIR", "a folder of .npy boxes")
    add("--graphs", "PATH", "SGAE, Scene-Graph-Benchmark or JSON Lines")
    add("--graph-names", "FILE", "their names, if not beside them")
    add("--relation-model", "DIR", "or predict graphs, with what train_relations wrote")
    add("--scenes", "FILE", "scene probabilities, HDF5 or .npz")
    add("--image-info", "FILE...", "COCO JSON with the sizes that pixel boxes need")
    add("--photos", "DIR", "or the photos, to read the sizes from")
    add("--like", "DATASET_OR_RUN", "use its vocabulary, concepts and numbering")
    parser.add_argument("--tokens", choices=KINDS, help="what to split captions into (words)")
    parser.add_argument(
        "--sentence-ends", action="store_true", help="keep full stops, for several sentences"
    )
    add("--min-count", "N", f"rarer words are unknown ({_MIN_COUNT})", type=flags.positive)
    add("--stopwords", "FILE", "words that are never concepts")
    add("--concepts", "FILE", "the only words that may be concepts")
    flags.add_reading_flags(parser, MATCH_BY)
    parser.add_argument("--skip-bad-rows", action="store_true", help="skip and list damaged rows")
    parser.add_argument("--skip-missing", action="store_true", help="drop images with no features")
    return parser


def _prepare(args: argparse.Namespace) -> Dataset:
    store.check_destination(args.out)
    _check_arguments(args)
    like = Original.load(args.like) if args.like else None
    relation_model = RelationClassifier.load(args.relation_model) if args.relation_model else None
    tokenizer = _tokenizer(args, like)
    stopwords, concept_words = (
        set(tokenizer.split(read_text(path, args.encoding))) if path else None
        for path in (args.stopwords, args.concepts)
    )
    report = ReadingReport(args.skip_bad_rows, args.skip_missing)
    matcher = Matcher(_read_images(args, tokenizer, report), args.match_by, report)
    sizes = Sizes(matcher, args.image_info, args.photos, report)
    with contextlib.ExitStack() as opened:
        extras = _open_extras(args, report, opened)
        features = [recognise.open_features(path, opened) for path in args.features]
        join = Join(matcher, features, extras, sizes, report)
        store.check_free_space(args.out, join.stored_bytes)
        return build_dataset(
            args.out,
            join.images,
            join.stream(),
            min_count=args.min_count or _MIN_COUNT,
            tokenizer=tokenizer,
            stopwords=stopwords,
            concept_words=concept_words,
            relation_model=relation_model,
            like=like,
            report=report,
        )


def _check_arguments(args: argparse.Namespace) -> None:
    """Before any long read."""
    for name, value in vars(args).items():
        flag = "--" + name.replace("_", "-")
        if args.like and value and name in ("min_count", "stopwords", "concepts"):
            raise UserError(f"--like keeps the original's words and concepts. Leave out {flag}.")
        for path in value if isinstance(value, list) else [value]:
            if isinstance(path, Path) and name != "out" and not path.exists():
                raise UserError(f"{path} does not exist. Check the path given to {flag}.")
    if args.graphs and args.relation_model:
        raise UserError("--graphs and --relation-model each give the relations. Give only one.")
    if args.graph_names and not args.graphs:
        raise UserError("--graph-names names the numbers in --graphs. Give both, or neither.")


def _read_images(
    args: argparse.Namespace, tokenizer: Tokenizer, report: ReadingReport
) -> list[CaptionedImage]:
    names = ColumnNames(args.image_column, args.caption_column)
    images = read_captions(args.captions, args.encoding, names, report, tokenizer)
    if args.splits:
        matcher = Matcher(images, args.match_by, report)
        images = apply_split_files(matcher, args.splits, args.encoding, names, report)
    names.check_found(some_of(args.captions))
    drawn = ("test",) if args.val_fraction else ("val", "test")
    images = complete_splits(images, args.split_seed, report, drawn)
    if report.split_seed is not None:
        note_named_splits(args.captions, report)
    if args.val_fraction:
        images = take_validation(images, args.val_fraction, args.split_seed, report)
    return images


def _open_extras(
    args: argparse.Namespace, report: ReadingReport, opened: contextlib.ExitStack
) -> dict[str, RowFile]:
    extras = {}
    if args.boxes:
        extras["boxes"] = read_box_folder(args.boxes)
    if args.graphs:
        extras["graphs"] = recognise.open_graphs(
            args.graphs, args.graph_names, args.encoding, report
        )
    if args.scenes:
        extras["scenes"] = recognise.open_scenes(args.scenes, opened)
    return extras


def _tokenizer(args: argparse.Namespace, like: Original | None) -> Tokenizer:
    if like is None:
        return Tokenizer(args.tokens or "words", args.sentence_ends)
    original = like.schema.vocabulary.tokenizer
    if args.tokens not in (None, original.kind) or args.sentence_ends > original.sentence_ends:
        raise UserError(
            f"--like splits captions as {like.folder} did. Leave out --tokens and --sentence-ends."
        )
    return original


if __name__ == "__main__":
    # A scheduler's stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
