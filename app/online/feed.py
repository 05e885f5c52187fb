"""Learning a group of updates in one commit.

The group is learned on a draft, outside the write lock. Inside it, the draft is stored if nothing
has moved meanwhile, and is otherwise made again. The delta, the idempotency keys and the spent
pending rows commit together, and only then does the model in memory change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from app.errors import Conflict, InvalidInput
from app.ml.online.model import Learned
from app.ml.online.served import Served
from app.ml.online.sheet import Sheet
from app.models.references import Version, resolve
from app.online import entries, pending
from app.online.journal import Replica, Replicas
from app.online.receipts import Answer, Receipts
from app.online.versions import is_pinned, open_live
from app.storage.database import Reader, bare
from app.storage.store import Store
from app.tables.raw import Origin
from app.web.idempotency import RequestKey


@dataclass(slots=True)
class Update:
    """One request: rows, a file, or labels for pending rows. A group holds only one kind."""

    key: RequestKey | None
    rows: Sequence[Any] | None = None
    file: Sheet | None = None
    labels: list[tuple[str | int, Any]] | None = None
    overdue: bool = False  # the labels are defaults for rows whose time is up


@dataclass
class _Plan:
    version: Version
    repeats: dict[int, Answer]  # by place in the group
    replica: Replica | None = None
    fields: dict[int, Answer] = field(default_factory=dict)  # of each update that is no repeat
    spent: list[str] = field(default_factory=list)  # ids of pending rows
    learned: Learned | None = None
    content: bytes = b""


class Feed:
    def __init__(self, store: Store, replicas: Replicas) -> None:
        self._store = store
        self._replicas = replicas
        self.receipts = Receipts(store)
        # Versions whose stored description this process has made stale.
        self.moved: dict[str, Version] = {}

    def commit(self, reference: str, updates: list[Update]) -> list[Answer]:
        """Writers of one model take turns, or a long feed would be learned again under the lock."""
        with self._store.database.turn(reference.partition("@")[0]):
            return self._commit(reference, updates)

    def _commit(self, reference: str, updates: list[Update]) -> list[Answer]:
        plan = self._plan(self._store.database.raw(), reference, updates)
        if not plan.fields:
            return list(plan.repeats.values())
        with self._store.database.write() as transaction:
            connection = bare(transaction)
            if not self._stands(connection, reference, updates, plan):
                plan = self._plan(connection, reference, updates)
            version, replica = plan.version, plan.replica
            if plan.learned and replica:
                if not version.live:
                    version = open_live(self._store, transaction, reference, replica)
                entries.append(connection, version, plan.content)
                pending.remove(connection, version.model, plan.spent)
            shared = self._shared_fields(plan, version)
            keyed = [(key, own) for at, own in plan.fields.items() if (key := updates[at].key)]
            if keyed:
                self.receipts.add(connection, version.model, shared, keyed)
        if plan.learned and replica:
            self.moved[version.id] = version
            if plan.version.live:
                replica.advance(version.sequence + 1, plan.learned.delta, len(plan.content))
        return [plan.repeats.get(at) or shared | plan.fields[at] for at in range(len(updates))]

    def _stands(
        self, connection: Reader, reference: str, updates: list[Update], plan: _Plan
    ) -> bool:
        model = plan.version.model
        return (
            resolve(connection, reference) == plan.version
            and self._repeats(connection, model, updates).keys() == plan.repeats.keys()
            and len(pending.find(connection, model, plan.spent, overdue=True)) == len(plan.spent)
        )

    def _repeats(self, connection: Reader, model: str, updates: list[Update]) -> dict[int, Answer]:
        keys = {place: update.key for place, update in enumerate(updates) if update.key}
        if not keys:
            return {}
        if len({key.key for key in keys.values()}) < len(keys):
            # The group is then split, and the second finds the first one's receipt.
            raise Conflict("Two requests with one Idempotency-Key arrived together.")
        self.receipts.catch_up(connection)
        found = {place: self.receipts.find(connection, model, key) for place, key in keys.items()}
        return {place: answer for place, answer in found.items() if answer}

    def _plan(self, connection: Reader, reference: str, updates: list[Update]) -> _Plan:
        version = resolve(connection, reference)
        plan = _Plan(version, self._repeats(connection, version.model, updates))
        fresh = {at: update for at, update in enumerate(updates) if at not in plan.repeats}
        if not fresh:
            return plan
        if not version.live and is_pinned(reference):
            raise Conflict(
                f'"{reference}" is frozen and never changes. Learn through "{version.model}" or an '
                "alias, which opens a live version from it."
            )
        replica = plan.replica = self._replicas.current(version)
        served: list[Served] = []
        if updates[0].labels is None:
            sheet = _sheet_of_rows(replica, fresh, plan)
        else:
            sheet = _sheet_of_labels(connection, replica, fresh, plan, served)
        if sheet:
            plan.learned = replica.model.learn(replica.state, sheet, served)
            plan.content = plan.learned.delta.encode()
        return plan

    def _shared_fields(self, plan: _Plan, version: Version) -> Answer:
        """Also tells each update how many examples there were once it was learned."""
        if plan.replica is None:
            return {}
        if plan.learned:
            report = plan.learned.report
        else:
            report = plan.replica.state.read(plan.replica.model.report)
        seen = report["examples_seen"]
        for own in reversed(plan.fields.values()):
            own["examples_seen"], seen = seen, seen - own["learned"]
        shared = {"model": version.model, "version": version.number, "learned": 0} | report
        if version != plan.version:
            opened = f"Version {plan.version.number} is frozen, so version {version.number} was "
            shared["notes"] = [f"{opened}opened from it to learn.", *report["notes"]]
        return shared


def _sheet_of_rows(replica: Replica, updates: dict[int, Update], plan: _Plan) -> Sheet | None:
    for place, update in updates.items():
        if update.file:
            file = replica.model.labelled(replica.state, update.file)
            plan.fields[place] = {"learned": file.count}
            if file.count:
                return file
            plan.fields[place]["notes"] = list(file.notes)
            return None
        plan.fields[place] = {"learned": len(update.rows or ())}
    rows = list(chain.from_iterable(update.rows or () for update in updates.values()))
    return Sheet.of_objects(replica.model.objects(replica.state, rows, True)) if rows else None


def _sheet_of_labels(
    connection: Reader,
    replica: Replica,
    updates: dict[int, Update],
    plan: _Plan,
    served: list[Served],
) -> Sheet | None:
    if (target := replica.model.blueprint.target) is None:
        raise InvalidInput("This model has no target, so it takes no labels. Send rows to `learn`.")
    ids = {str(row_id) for update in updates.values() for row_id, _ in update.labels or ()}
    overdue = any(update.overdue for update in updates.values())
    waiting = pending.find(connection, plan.version.model, ids, overdue)
    rows, values, numbers = [], [], []
    for place, update in updates.items():
        own: Answer = {"learned": 0, "unknown": []}
        for number, (row_id, value) in enumerate(update.labels or (), 1):
            if (found := waiting.pop(str(row_id), None)) is None:
                own["unknown"].append(row_id)
                continue
            own["learned"] += 1
            plan.spent.append(str(row_id))
            served.append(found.served)
            rows.append(found.row)
            values.append(value)
            numbers.append(number)
        plan.fields[place] = own
    if not rows:
        return None
    objects = replica.model.objects(replica.state, rows, False)
    sheet = Sheet.of_objects([row | {target: at} for row, at in zip(objects, values, strict=True)])
    return replace(sheet, source=Origin("Label", np.array(numbers)))
