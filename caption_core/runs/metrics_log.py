"""metrics.jsonl, and the same records as TensorBoard events."""

import io
import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorboard.compat.proto import event_pb2
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from caption_core.runs.folder import RunFolder, entries_of
from caption_core.runs.progress import Progress
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log, some_of
from input_pipeline.json_files import Location, write_whole, writing

Record = dict[str, Any]
Callback = Callable[[Record], object]


class MetricsLog:
    """Opening it cuts the log back to `progress`, so that a resumed run repeats no line.

    The events are rebuilt from the lines that remain, and so never disagree with them.
    """

    def __init__(
        self, run: RunFolder, progress: Progress, callbacks: Sequence[Callback] = ()
    ) -> None:
        self._can_append, self._callbacks = run.is_plain_disk, callbacks
        self._lines_file, self._folder = run.path / "metrics.jsonl", run.path / "tensorboard"
        self._lines = _lines_up_to(self._lines_file, progress)
        self._folder.mkdir(exist_ok=True)
        for earlier in entries_of(self._folder):
            if earlier.name.startswith("events.out.tfevents."):
                earlier.unlink()
        self._stored = 0
        self._store_whole()

    @property
    def lines(self) -> int:
        return len(self._lines)

    def write(self, record: Record) -> None:
        """`record` has a stage and a step, numbers, and perhaps a list of "captions"."""
        record = {**record, "time": round(time.time(), 2)}
        line = (json.dumps(record, ensure_ascii=False) + "\n").encode()
        self._lines.append(line)
        if self._can_append:
            for path, addition in ((self._lines_file, line), (self._events_file, _events([line]))):
                with writing(path), path.open("ab") as file:
                    file.write(addition)
        for callback in self._callbacks:
            callback(json.loads(line))  # a copy each, which it is free to change

    def flush(self) -> None:
        """Call before a checkpoint. Storage that cannot append gets its lines only then."""
        if not self._can_append and self._stored < self.lines:
            self._store_whole()

    def _store_whole(self) -> None:
        write_whole(self._lines_file, b"".join(self._lines))
        # TensorBoard follows a series of files, but not one that is replaced.
        self._events_file = self._folder / f"events.out.tfevents.{int(time.time())}.{self.lines:08}"
        with writing(self._events_file):
            self._events_file.write_bytes(_events(self._lines[self._stored :], first=True))
        self._stored = self.lines


def _lines_up_to(path: Location, progress: Progress) -> list[bytes]:
    """The whole records that the checkpoint had seen. Damaged lines move to a file beside it."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    kept: list[bytes] = []
    damaged = {}
    for number, line in enumerate(lines, start=1):
        if len(kept) == progress.log_lines:
            break  # what follows is written again, and a kill may have torn its end
        try:
            record = json.loads(line)
            _event(record)
            place = (STAGES.index(record["stage"]), record["step"])
        except (ValueError, TypeError, KeyError, AttributeError):
            if line.strip():
                damaged[number] = line + b"\n"
        else:
            # Once lines are lost, their count alone would let later ones in.
            if place > (STAGES.index(progress.stage), progress.step):
                break
            kept.append(line + b"\n")
    if damaged:
        aside = path.parent / f"{path.name}.damaged"
        earlier = aside.read_bytes() if aside.exists() else b""
        write_whole(aside, earlier + b"".join(damaged.values()))
        log.warning(
            f"{path} is damaged at line {some_of(list(damaged))}. That is moved to {aside.name}, "
            "and training goes on."
        )
    return kept


def _event(record: Record) -> event_pb2.Event:
    event = event_pb2.Event(wall_time=record["time"], step=record["step"])
    for name, value in record.items():
        tag = f"{record['stage']}/{name}"
        if name == "captions":  # TensorBoard renders Markdown; indented, users' text stays text
            block = "\n".join("    " + " ".join(line.split()) for line in value)
            event.summary.MergeFrom(text_pb(tag, block))
        elif name not in ("stage", "step", "time") and value is not None:
            event.summary.value.add(tag=tag, simple_value=value)
    return event


def _events(lines: Iterable[bytes], first: bool = False) -> bytes:
    """By TensorBoard's RecordWriter: its EventFileWriter imports TensorFlow, where installed."""
    header = [event_pb2.Event(wall_time=time.time(), file_version="brain.Event:2")] * first
    writer = RecordWriter(content := io.BytesIO())
    for event in [*header, *(_event(json.loads(line)) for line in lines)]:
        writer.write(event.SerializeToString())
    return content.getvalue()
