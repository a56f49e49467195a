"""Tables that `review` wrote: only approved and corrected rows count, and their text is exact."""

from collections.abc import Collection

from input_pipeline.errors import UserError
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted, named
from input_pipeline.readers.tables.table import Record, Table

APPROVED, CORRECTED, REJECTED = STATUSES = ("approved", "corrected", "rejected")


def own_head(name: str, heads: Collection[str]) -> str | None:
    """That of one of our columns, which gives its name up to a fact."""
    return next((h for own in (f"our {name}", name) for h in named(own, heads) if h in heads), None)


def status_in(record: Record, head: str) -> str:
    return str(record.cells.get(head) or "").strip().lower()


def accepted(table: Table, where: str, wanted: Wanted, report: ReadingReport) -> Table:
    """A review's accepted rows. Any other table, with a status of its own or none, stays whole."""
    heads = table.positions or {head for record in table.records for head in record.cells}
    if not (head := own_head("status", heads)):
        return table
    given = [status_in(record, head) for record in table.records]
    known = sum(map(given.count, STATUSES))
    known += given.count("pending") if known else 0
    is_ours = bool(own_head("draft", heads) and own_head("file", heads))
    if not is_ours and 2 * known <= len(table.records):
        return table
    kept, rejected = [], []
    for record in table.records:
        if (status := status_in(record, head)) in (APPROVED, CORRECTED):
            kept.append(record)
        elif status in (REJECTED, "pending", ""):
            report.leave_out("rows that are rejected, or not yet reviewed", record.where)
            rejected += [record] * (status == REJECTED)
        else:
            report.bad_row(
                f"{record.where}: its status {status!r:.40} is none of {', '.join(STATUSES)}. "
                f"Mend that row, or if {head!r} is not about the captions, rename the column."
            )
    is_whole = is_ours and wanted.role == "captions"
    if not (kept or (is_whole and rejected)):
        raise UserError(f"{where} has no approved or corrected row. Review some photos first.")
    if not is_whole:
        return table._replace(records=kept)
    image, caption = own_head("file", heads), own_head("caption", heads)
    # With no caption, they still overrule an earlier review.
    kept += [row._replace(cells={**row.cells, caption or "": ""}) for row in rejected]
    return table._replace(records=kept, image_head=image, caption_head=caption, is_reviewed=True)
