"""Kill a training run at random moments, and compare it with one that was left alone."""

import argparse
import bisect
import collections
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.orbax_files import is_finished
from input_pipeline.toy import build_toy_world

# Dropout and averaging on; saves, logs and validations frequent, and out of step with each other.
_SETTINGS: dict[str, Any] = {
    "data.loader": "numpy",
    "xe.steps": 30,
    "rl.steps": 14,
    "xe.average": 0.2,
    "log_every": 2,
    "checkpoint_every": 5,
    "eval_every": 12,
}
_SMALLER = {
    "tcic": {"model.encoder_layers": 1, "model.width": 16},
    "sfa": {"model.hidden_size": 16},
}
# Messages that come just before a run is restored and rewound, and before RL's first step.
_STARTING, _BETWEEN_STAGES = "training images", "rl: 14 steps"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--family", choices=list(_SMALLER), required=True)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        alone, killed = Path(scratch, "alone"), Path(scratch, "killed")
        data = build_toy_world(Path(scratch, "data")).path
        settings = {**_SETTINGS, **_SMALLER[args.family], "data.path": data}
        command = [sys.executable, "-m", f"{args.family}_jax.main", f"--config={args.family}_demo"]
        command += [f"--config.{key}={value}" for key, value in settings.items()]
        _run_to_the_end([*command, f"--workdir={alone}"])

        chance, log = random.Random(args.seed), _log(alone)
        # A kill follows a cue, after a random delay. Most cues are lines of metrics.jsonl.
        lines = sorted(chance.randrange(1, len(log)) for _ in range(args.kills - 1))
        cues: list[int | str] = [_STARTING if n % 5 == 4 else line for n, line in enumerate(lines)]
        xe_lines = sum(record["stage"] == "xe" for record in log)
        cues.insert(bisect.bisect_right(lines, xe_lines), _BETWEEN_STAGES)
        command.append(f"--workdir={killed}")
        moments = collections.Counter(_kill_after(command, killed, cue, chance) for cue in cues)
        if "Resuming from" not in _run_to_the_end(command):
            sys.exit("The run began again, rather than resuming.")

        print(", ".join(f"{count} {moment}" for moment, count in moments.most_common()))
        expected, found = _outcome(alone), _outcome(killed)
        if differences := [name for name in expected if found[name] != expected[name]]:
            sys.exit(f"After {args.kills} kills, these differ: {', '.join(differences)}")
        print(f"{args.family}: {args.kills} kills; the run is bit-identical to one left alone")


def _run_to_the_end(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr


def _kill_after(command: list[str], run: Path, cue: int | str, chance: random.Random) -> str:
    """Returns what the run was doing, as far as its files tell."""
    began, log_file = time.time(), run / "metrics.jsonl"

    messages = run.with_suffix(".txt")

    def reached() -> bool:
        if isinstance(cue, str):
            return cue in messages.read_text(errors="replace")
        fresh = log_file.exists() and log_file.stat().st_mtime > began
        return fresh and log_file.read_bytes().count(b"\n") >= cue

    with messages.open("w") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None and not reached():
            time.sleep(0.005)
        time.sleep(chance.expovariate(1 / 0.15))
        process.kill()
        if process.wait() >= 0:
            sys.exit(f"The run ended before it could be killed:\n{messages.read_text()}")

    if isinstance(cue, str):
        return "while starting" if cue == _STARTING else "between the stages"
    if any(not is_finished(path) for path in run.glob("*/??-*[0-9]")):
        return "while saving"
    log, steps = _log(run), _SETTINGS
    last = log[-1] if log else {"stage": "xe", "step": 0}
    is_last_step = last["step"] == steps[f"{last['stage']}.steps"]
    if "loss" in last and (is_last_step or last["step"] % steps["eval_every"] == 0):
        return "while validating"
    return "at a stage's end" if is_last_step else "while stepping or resuming"


def _log(run: Path) -> list[dict[str, Any]]:
    """Less what depends on the clock."""
    timings = ("time", "images_per_second", "data_wait_share")
    lines = (run / "metrics.jsonl").read_text().split("\n")[:-1]
    return [{k: v for k, v in json.loads(line).items() if k not in timings} for line in lines]


def _outcome(run: Path) -> dict[str, Any]:
    def as_bytes(arrays: dict[str, Any]) -> dict[str, bytes]:
        return {name: array.tobytes() for name, array in arrays.items()}

    checkpoints = Checkpoints(RunFolder(run))
    last = checkpoints.latest()
    assert last is not None
    return {
        "weights": as_bytes(last.weights),
        "optimiser": as_bytes(last.optimizer),
        "progress": last.progress,
        "best weights": [as_bytes(checkpoints.best(stage).weights) for stage in ("xe", "rl")],
        "log": _log(run),
        "captions": (run / "eval" / "val_results.json").read_text(),
    }


if __name__ == "__main__":
    main()
