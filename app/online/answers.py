"""A live version's predictions."""

from collections.abc import Sequence
from typing import Any

from app.ml.online.sheet import Sheet
from app.online.journal import Replica
from app.online.receipts import Answer
from app.web.limits import check_rows
from app.web.rows import RowsBody

Row = dict[str, Any]
# Rows share a pass only if they have the same columns.
Lane = tuple[Replica, frozenset[str]]


def answer(replica: Replica, body: RowsBody, explain: bool) -> Answer:
    model, state = replica.model, replica.state
    if body.rows is None:
        sheet = file_of(body, answered=True)
        check_rows(sheet.count)
    else:
        check_rows(len(body.rows))
        sheet = Sheet.of_objects(model.objects(state, body.rows, False))
    return model.answer(state, sheet, explain)


def file_of(body: RowsBody, answered: bool = False) -> Sheet:
    from app.tables.read import read_raw

    return Sheet.of_file(read_raw(body.content, body.read_options(), answered))


def answer_together(lane: Lane, rows: Sequence[Row]) -> Answer:
    replica, _ = lane
    return replica.model.answer(replica.state, Sheet.of_objects(rows))
