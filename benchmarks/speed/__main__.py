"""Time XE steps, RL steps, beam search and the reward, on synthetic data of COCO's sizes."""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed import peer, worker
from benchmarks.speed.work import KEYS, Work
from benchmarks.speed.worker import Worker
from benchmarks.synthetic import TRAINING_IMAGES, coco_captions
from input_pipeline.errors import command_line

Result = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--peer", type=Path, metavar="DIR", help="a checkout of ImageCaptioning.pytorch to time")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--only", nargs="+", choices=KEYS, default=KEYS, metavar="KEY", help=", ".join(KEYS))
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    add("--images", type=int, default=16, help="in a batch (16); 0 takes each recipe's own")
    add("--repeats", type=int, default=5, help="timings of each side (5)")
    add("--table-images", type=int, default=TRAINING_IMAGES, help="behind the reward's table")
    add("--profile", type=Path, metavar="DIR", help="also trace one of our calls into DIR/KEY")
    args = parser.parse_args()
    if args.images < 0 or min(args.repeats, args.table_images) < 1:
        parser.error("--repeats and --table-images must be 1 or more, and --images 0 or more")
    return args


def main() -> None:
    args = parse_arguments()
    if args.peer:
        peer.check_checkout(args.peer)
    # Only the workers start a backend. No cache may answer for a compilation that is timed.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    ours = importlib.import_module("benchmarks.speed.ours")
    table = ours.NgramTable.build(coco_captions(args.table_images))
    with Worker() as process:
        device = process.call(ours.describe_device, args.dtype)

    results = {}
    for key in args.only:
        print(f"timing {key}", file=sys.stderr)
        work = Work(key, args.images, args.dtype)
        if not args.images:
            sized = ("tcic", "rl") if key == "reward" else (work.model, work.task)
            work = Work(key, ours.recipe_batch_size(*sized), args.dtype)
        sides: dict[str, tuple] = {"ours": (ours.contender, work, table)}
        ngrams = (table.entries, int(table.images))
        for setting in _peer_settings(work) if args.peer else ():
            folder = args.peer.resolve()
            sides[setting] = (peer.contender, work, ngrams, folder, setting, device["platform"])
        results[key] = _race(work, sides, args, device["peak_flops"])

    report = {"device": device, "dtype": args.dtype, "data": "synthetic", "results": results}
    if args.peer:
        report["ratios"] = {key: row["ratio"] for key, row in results.items() if "ratio" in row}
    print(json.dumps(report, indent=1) if args.json else _table(report))


def _peer_settings(work: Work) -> tuple[str, ...]:
    return ("python",) if work.task == "reward" else peer.SETTINGS.get(work.model, ())


def _race(
    work: Work, sides: dict[str, tuple], args: argparse.Namespace, peak_flops: float
) -> Result:
    """The sides take turns, so that a machine that drifts does so for all."""
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(Worker()) for name in sides}
        rows = {name: workers[name].call(worker.set_up, *sides[name]) for name in sides}
        rates: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(args.repeats):
            for name, process in workers.items():
                rates[name].append(work.items / process.call(worker.seconds_a_call))
        for name, row in rows.items():
            row["per_second"] = statistics.median(rates[name])
            row["range"] = [min(rates[name]), max(rates[name])]
            row["peak_bytes"] = workers[name].call(worker.peak_bytes)
        if args.profile:
            workers["ours"].call(worker.profile, args.profile / work.key)

    result = rows.pop("ours") | {"images": work.images}
    if "flops" in result:
        result["share_of_peak"] = result["flops"] * result["per_second"] / work.items / peak_flops
    rewards = result.pop("rewards", [])
    for row in rows.values():  # the same work gives the same answers
        np.testing.assert_allclose(rewards, row.pop("rewards", []), atol=1e-4)
    if rows:
        result["peer"] = rows
        result["ratio"] = result["per_second"] / max(row["per_second"] for row in rows.values())
    return result


def _table(report: Result) -> str:
    def rate(row: Result) -> str:
        digits = int(row["per_second"] < 1000)
        middle, low, high = (f"{x:,.{digits}f}" for x in (row["per_second"], *row["range"]))
        return f"{middle} ({low} to {high})"

    device = report["device"]
    lines = [
        f"Synthetic data, in {report['dtype']} on {device['kind']}, whose matrix products peak at "
        f"{device['peak_flops'] / 1e9:,.0f} GFLOP/s.",
        "Rates are images a second, or captions for the reward: median (slowest to fastest).\n",
        f"{'':17}{'batch':>5}{'rate':>30}{'of peak':>9}{'compile':>9}{'memory':>9}"
        + f"{'peer':>26}{'ratio':>8}" * ("ratios" in report),
    ]
    for key, row in report["results"].items():
        share = f"{row['share_of_peak']:.0%}" if "share_of_peak" in row else ""
        line = f"{key:17}{row['images']:5}{rate(row):>30}{share:>9}"
        line += f"{row['compile_seconds']:7.1f} s{row['peak_bytes'] / 1e9:6.1f} GB"
        if "peer" in row:
            best = max(row["peer"].values(), key=lambda setting: setting["per_second"])
            line += f"{rate(best):>26}{row['ratio']:7.2f}x"
        lines.append(line)
    return "\n".join(lines)


if __name__ == "__main__":
    with command_line():
        main()
