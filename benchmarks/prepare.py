"""Time `prepare` on a synthetic bottom-up TSV, and measure its peak memory.

python benchmarks/prepare.py --images 20000 --no-concepts
python benchmarks/prepare.py --images 123287 --regions 10 100 --width 8 --graphs
"""

import argparse
import base64
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WORDS = [f"word{rank}" for rank in range(28_000)]  # about as many as COCO has
CAPTIONS, CAPTION_WORDS, RELATIONS, SCENES, GRAPH_NAMES = 5, 11, 50, 365, 472


def write_captions(path: Path, images: int, random: np.random.Generator) -> None:
    frequencies = 1 / np.arange(1, len(WORDS) + 1)
    shape = (images, CAPTIONS, CAPTION_WORDS)
    drawn = random.choice(len(WORDS), shape, p=frequencies / frequencies.sum())
    with path.open("w") as file:
        for number in range(images):
            captions = [[WORDS[rank] for rank in ranks] for ranks in drawn[number].tolist()]
            entry = {
                "filename": f"COCO_train2014_{number:012}.jpg",
                "cocoid": number,
                "split": {0: "val", 1: "test"}.get(number % 25, "train"),
                "sentences": [{"raw": " ".join(words), "tokens": words} for words in captions],
            }
            file.write((", " if number else '{"images": [') + json.dumps(entry))
        file.write("]}")


def write_tsv(path: Path, counts: list[int], width: int, random: np.random.Generator) -> None:
    with path.open("wb") as file:
        for number, count in enumerate(counts):
            corners = random.uniform(0, 240, (count, 2))
            boxes = np.hstack([corners, corners + random.uniform(10, 240, (count, 2))])
            arrays = (boxes.astype(np.float32), random.random((count, width), np.float32))
            cells = [base64.b64encode(array.tobytes()) for array in arrays]
            file.write(b"\t".join([b"%d\t640\t480\t%d" % (number, count), *cells]) + b"\r\n")
        if hasattr(os, "posix_fadvise"):  # so that it is read from the disk, not from memory
            file.flush()
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_graphs_and_scenes(folder: Path, counts: list[int], random: np.random.Generator) -> None:
    names = {"i2w": dict(enumerate(WORDS[:GRAPH_NAMES]))}
    np.save(folder / "coco_pred_sg_rela.npy", np.array(names))
    (folder / "coco_img_sg").mkdir()
    for number, count in enumerate(counts):
        labels = random.integers(GRAPH_NAMES, size=(count, 6))
        graph = {
            "rela_matrix": random.integers([count, count, GRAPH_NAMES], size=(RELATIONS, 3)) * 1.0,
            "obj_attr": np.column_stack([np.arange(count), labels]) * 1.0,
        }
        np.save(folder / "coco_img_sg" / f"{number}.npy", np.array(graph))
    probabilities = random.dirichlet(np.ones(SCENES), len(counts)).astype(np.float32)
    np.savez(folder / "scenes.npz", ids=np.arange(len(counts)), probabilities=probabilities)


def write_inputs(folder: Path, args: argparse.Namespace) -> list[str]:
    """Returns the arguments that name them."""
    random = np.random.default_rng(0)
    counts = random.integers(args.regions[0], args.regions[1] + 1, args.images).tolist()
    write_captions(folder / "captions.json", args.images, random)
    write_tsv(folder / "features.tsv", counts, args.width, random)
    inputs = {"--captions": "captions.json", "--features": "features.tsv", "--out": "dataset"}
    if args.graphs:
        write_graphs_and_scenes(folder, counts, random)
        inputs |= {"--graphs": "coco_img_sg", "--scenes": "scenes.npz"}
    if args.no_concepts:
        (folder / "stopwords.txt").write_text("\n".join(WORDS))
        inputs["--stopwords"] = "stopwords.txt"
    return [f"{flag}={folder / name}" for flag, name in inputs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--regions", type=int, nargs=2, default=[36, 36], metavar=("MIN", "MAX"))
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--graphs", action="store_true", help="add SGAE graphs, and scenes")
    parser.add_argument("--no-concepts", action="store_true", help="time the conversion alone")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        command = [sys.executable, "-m", "input_pipeline.prepare", *write_inputs(Path(name), args)]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - start
        stored = sum(path.stat().st_size for path in Path(name, "dataset").rglob("*"))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{args.images:,} synthetic images: {seconds:.1f} s, {args.images / seconds:.0f} images/s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"peak memory {peak / 1e9:.2f} GB, dataset {stored / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
