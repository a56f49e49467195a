"""Write an HTML page that captions a split or new photos, and shows what the model attends to."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from input_pipeline.outputs import new_file
from input_pipeline.readers.options import add_table_flags

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeated(flag: str, metavar: str, text: str) -> None:
        add(flag, action="append", metavar=metavar, help=text)

    add = parser.add_argument
    add("new_photos", nargs="*", metavar="PHOTO_OR_FOLDER", help="new photos, in place of a split")
    repeated("--workdir", "RUN", "twice for two runs side by side")
    add("--facts-file", metavar="TABLE", help="the new photos' facts")
    add("--split", help="train, val (the default) or test")
    add("--photos", metavar="DIR", help="the split's photos; without them, boxes alone")
    add("--out", type=Path, default="report.html", metavar="FILE", help="a new file (report.html)")
    add("--limit", type=int, metavar="N", help="only the first N images")
    repeated("--image", "NAME", "only this image, by file name or id; repeat for more")
    repeated("--scene", "NAME", "a scene to try in place of each image's own; repeat for more")
    repeated("--data", "DATASET", "another dataset, or one that has moved; or one for each run")
    repeated("--stage", "xe|rl", "that stage's best weights; or one for each run")
    add("--beam-size", type=int, metavar="N", help="1 is greedy")
    add("--detector", metavar="DIR", help="a copy of the run's detector, in place of a download")
    add("--encoder", metavar="DIR", help="a copy of its encoder")
    add_table_flags(parser, "reading --facts-file")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.report.explain import explain

    with new_file(args.out) as file:
        report = explain(
            args.workdir,
            args.split,
            new_photos=args.new_photos,
            facts_file=args.facts_file,
            photos=args.photos,
            images=args.image or (),
            limit=args.limit,
            scenes=args.scene or (),
            data=args.data,
            stage=args.stage,
            beam_size=args.beam_size,
            detector=args.detector,
            encoder=args.encoder,
            family=family,
            **{name: vars(args)[name] for name in ("encoding", "image_column", "match_by")},
        )
        size = file.write_bytes(report.page().encode())
    print(f"{report}\nPage: {args.out} ({size / 1e6:.1f} MB)")
