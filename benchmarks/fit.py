"""The whole job, from photos to an export's first caption: each phase's time, memory and compiling.

It takes a family's name and then `fit`'s own flags, and reads Linux's /proc.
"""

import argparse
import importlib
import json
import logging
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax

from caption_core.commands.main import run_verb
from input_pipeline.errors import log, log_to_stderr

# The lines of the log with which a phase begins.
_BEGINS = re.compile(r"\[\d/\d\] (?P<phase>.*)|(?P<stage>xe|rl): [\d,]+ steps")
# A small process starts each command, since a child's peak memory counts from its parent's.
_MEASURE = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""
_PHOTO = Path(__file__).parents[1] / "docs/camera.jpg"


class Phases(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[str] = []
        self._phase, self._began = "Starting", (time.perf_counter(), 0.0)
        self._compiling: list[float] = []
        jax.monitoring.register_event_duration_secs_listener(self._note)

    def _note(self, event: str, duration_secs: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            self._compiling.append(duration_secs)

    def emit(self, record: logging.LogRecord) -> None:
        if found := _BEGINS.match(record.getMessage().strip()):
            self.begin(found["phase"] or found["stage"].upper())

    def begin(self, phase: str) -> None:
        now = time.perf_counter(), time.process_time()
        wall, cpu = (after - before for after, before in zip(now, self._began, strict=True))
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        compiled = f"{len(self._compiling)}, in {sum(self._compiling):.0f} s"
        self.rows.append(
            f"| {self._phase} | {wall:.0f} | {cpu:.0f} | {int(peak) / 1e6:.1f} | {compiled} |"
        )
        Path("/proc/self/clear_refs").write_text("5")  # which starts the peak afresh
        self._phase, self._began, self._compiling = phase, now, []


def command_row(phase: str, *arguments: object) -> str:
    """For a new Python process, from its start."""
    began = time.perf_counter()
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", *map(str, arguments)]
    cpu, peak = map(float, subprocess.check_output(command).split()[-2:])
    return f"| {phase} | {time.perf_counter() - began:.0f} | {cpu:.1f} | {peak / 1e6:.1f} | |"


def kilobytes(*folders: Path) -> float:
    """A file with two names counts once."""
    files = (file.stat() for folder in folders for file in folder.rglob("*") if file.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values()) / 1000


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit", description=__doc__)
    parser.add_argument("family", choices=["tcic", "sfa", "vlm"])
    parser.add_argument("--workdir", type=Path, required=True)
    args, flags = parser.parse_known_args()
    log_to_stderr()
    log.addHandler(phases := Phases())
    package = importlib.import_module(f"{args.family}_jax")
    try:
        run_verb("fit", "", lambda: package.FAMILY, ["fit", f"--workdir={args.workdir}", *flags])
        phases.begin("")
        with tempfile.TemporaryDirectory() as folder:
            program, export = f"{args.family}_jax.main", Path(folder, "export")
            places = ["--workdir", args.workdir, "--out", export]
            phases.rows.append(command_row("Exporting", program, "export", *places))
            for phase in ("The export's first caption", "The same again"):
                phases.rows.append(
                    command_row(phase, program, "caption", "--workdir", export, _PHOTO)
                )
    finally:
        print("| Phase | Seconds | CPU-seconds | Peak GB | Compilations |\n|---|--:|--:|--:|--:|")
        print(*phases.rows, sep="\n")
    photos = len(json.loads((args.workdir / "fit.json").read_text())["photos"])
    stored = kilobytes(args.workdir / "encoded", args.workdir / "data")
    print(f"{photos:,} photos; {stored / photos:.1f} KB each, in encoded/ and data/")


if __name__ == "__main__":
    main()
