"""Caption Parquet shards of photos on a Dask cluster. After a stop, the same command carries on.

    python examples/dask_shards.py runs/mine captions/ shards/*.parquet

Each shard has Hugging Face's column `image`, with `bytes` and `path`. On a cluster, give its
scheduler's address, and paths that every worker can reach.
"""

import argparse
import json
from pathlib import Path

import pyarrow.parquet
from dask.distributed import Client

import tcic_jax
from caption_core import Captioner


def caption_shard(captioner: Captioner, shard: Path, out: Path) -> None:
    partial = out.with_suffix(".partial")
    with partial.open("w", encoding="utf-8") as file:
        for batch in pyarrow.parquet.ParquetFile(shard).iter_batches(32, columns=["image"]):
            images = batch["image"].to_pylist()
            rows = captioner.describe([image["bytes"] for image in images])
            for image, row in zip(images, rows, strict=True):
                print(json.dumps(row | {"file": image["path"]}), file=file)
    partial.replace(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out", type=Path, help="gets NAME.jsonl for each NAME.parquet")
    parser.add_argument("shards", nargs="+", type=Path)
    parser.add_argument("--scheduler", help="without it, two workers start on this machine")
    args = parser.parse_args()
    shard_of = {args.out / f"{shard.stem}.jsonl": shard for shard in args.shards}
    if len(shard_of) < len(args.shards):
        parser.error("two shards have one name")
    args.out.mkdir(parents=True, exist_ok=True)
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    local |= {"dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler) if args.scheduler else Client(**local) as client:
        captioner = client.scatter(tcic_jax.load(args.run), broadcast=True, hash=False)
        due = [(shard, out) for out, shard in shard_of.items() if not out.exists()]
        client.gather([client.submit(caption_shard, captioner, *each) for each in due])


if __name__ == "__main__":
    main()
