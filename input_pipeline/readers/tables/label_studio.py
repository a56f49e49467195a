"""Label Studio's full JSON export as a table. Its JSON-MIN and CSV exports are plain tables."""

from collections.abc import Iterable, Iterator
from typing import Any

from input_pipeline.readers.plain_text import describe
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import has_words
from input_pipeline.readers.tables.table import Record, Table


def is_task(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("data"), dict) and "annotations" in item


def read_tasks(tasks: Iterable[tuple[str, Any]], report: ReadingReport) -> Table:
    """A column for each text field. Predictions, drafts and a task's own sentences are not read."""
    rows, fields = [], dict[str, Any]()
    for where, task in tasks:
        try:
            cells = {head: cell for head, cell in task["data"].items() if not has_words(cell)}
            typed = list(_typed(task["annotations"], where, report))
        except (KeyError, TypeError, AttributeError) as error:
            report.bad_row(f"{where}: {describe(error)}. Export the project again, as JSON.")
            continue
        rows.append((where, cells, typed))
        fields |= dict(typed)
    records = [
        Record(where, cells | {f: [text for own, text in typed if own == f] for f in fields})
        for where, cells, typed in rows
    ]
    return Table(records, caption_head=next(iter(fields)) if len(fields) == 1 else None)


def _typed(annotations: Any, where: str, report: ReadingReport) -> Iterator[tuple[str, Any]]:
    """Each field's name and text. Text that belongs to a box describes only part of the photo."""
    for annotation in annotations:
        if annotation.get("was_cancelled"):
            report.leave_out("skipped annotations", where)
            continue
        if _is_rejected(annotation):
            report.leave_out("rejected annotations", where)
            continue
        for result in annotation["result"]:
            if result["type"] == "textarea" and result["value"].keys() == {"text"}:
                texts = result["value"]["text"]
                for text in texts if isinstance(texts, list) else [texts]:
                    yield str(result["from_name"]), text


def _is_rejected(annotation: Any) -> bool:
    """By its latest review, unless it was mended since."""
    if (action := annotation.get("last_action")) in (None, "submitted"):
        reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("id", 0))
        return bool(reviews) and reviews[-1].get("accepted") is False
    return action == "rejected"
