"""A live model whole: how it reads rows, learns them, and words its answers. It holds no state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, counted
from app.ml.estimator import Prediction
from app.ml.legend import Target
from app.ml.model import load_model
from app.ml.online import monitor
from app.ml.online.blueprint import Blueprint
from app.ml.online.features import Featuriser, all_features
from app.ml.online.inheritance import Inheritance
from app.ml.online.labels import Classes, blanks, class_key, marks, read_numbers, read_weights
from app.ml.online.learner import Lesson, Origin
from app.ml.online.registry import learner_for
from app.ml.online.served import Served, as_served
from app.ml.online.sheet import Sheet, as_objects
from app.ml.online.state import Delta, Draft, State
from app.ml.online.watch import input_drift, stream_notes
from app.ml.registry import ALGORITHMS
from app.tables.table import Column, Label, Schema, Table

# Few enough to stay in the processor's cache.
_CELLS_AT_ONCE = 2**17
_NO_ROWS = np.empty(0)


class Learned(NamedTuple):
    delta: Delta
    report: dict[str, Any]  # `examples_seen`, `metrics`, `recent` and `notes`, once it is applied


class LiveModel:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.settings, self.task = blueprint.settings, blueprint.task
        name = blueprint.algorithm["name"]
        self.params = ALGORITHMS[name].params.model_validate(blueprint.algorithm)
        of_events = self.task == "recommendation" and not blueprint.target
        self._measured = "events" if of_events else self.task
        kind = learner_for(self.params)
        self.fitted = origin = heir = None
        if blueprint.trained is not None:
            fitted = self.fitted = load_model(name, blueprint.trained)
            origin = Origin(
                fitted.estimator, fitted.legend, fitted.schema, blueprint.examples, blueprint.rmse
            )
            heir = Inheritance(fitted, kind.keeps_plan) if kind.reads_features else None
        self.learner = kind(self.params, self.task, blueprint.target, self.settings, origin)
        ignored = {*blueprint.ignored, blueprint.target, self.settings.weights}
        self._featuriser = Featuriser(self.learner, set(filter(None, ignored)), heir)

    def start(self, side_tables: Mapping[str, Table]) -> State:
        draft = Draft(State())
        self._featuriser.start(draft)
        self.learner.start(draft, side_tables)
        return State(draft.delta())

    def rehearse(self, state: State) -> None:
        """Compile every kernel, so that no request waits for that on the loop or in a lock."""
        classes = Classes(Draft(state), self._given_classes)
        sheet = Sheet.of_objects([self.learner.example(classes.labels)])
        self.learn(state, sheet)
        self.answer(state, sheet)

    def objects(self, state: State, rows: Sequence[Any], labelled: bool) -> list[dict[str, Any]]:
        """A list row follows the features, and ends with its label if it has one."""
        if all(type(row) is dict for row in rows):
            return list(rows)
        columns = state.read(self._schema).columns
        if columns and labelled and self.blueprint.target:
            columns = [*columns, Column(name=self.blueprint.target, type="category")]
        return as_objects(rows, Schema(columns=columns))

    def labelled(self, state: State, file: Sheet) -> Sheet:
        """Without its rows that have a blank target, as in training."""
        file, target = file.respelled(self._known_columns), self.blueprint.target
        if target is None or target not in file.columns or self.task == "anomaly":
            return file
        classes = state.read(partial(Classes, given=self._given_classes))
        blank = (
            classes.blanks(file, target) if self.task == "classification" else blanks(file, target)
        )
        if not blank.any():
            return file
        note = f"Skipped {counted(int(blank.sum()), 'row')} with no target."
        return replace(file.part(~blank), notes=[*file.notes, note])

    def learn(self, state: State, sheet: Sheet, served: Sequence[Served] = ()) -> Learned:
        """Changes nothing: applying the delta is up to the caller."""
        notes = list(sheet.notes)
        parts = self._parts(sheet)
        if len(parts) == 1:
            return state.read(partial(self._learn_part, parts[0], served, notes))
        start = state.whole()
        scratch, done = State(start), 0
        for part in parts:
            learned = self._learn_part(
                part, served[done : done + part.count], notes, Draft(scratch)
            )
            scratch.apply(learned.delta)
            done += part.count
        return Learned(scratch.since(State(start)), learned.report)

    def _parts(self, sheet: Sheet) -> list[Sheet]:
        sheet = sheet.respelled(self._known_columns)
        size = max(_CELLS_AT_ONCE // max(sheet.width, 1), 1)
        if sheet.count <= size:
            return [sheet]
        return [sheet.part(slice(start, start + size)) for start in range(0, sheet.count, size)]

    def _learn_part(
        self, sheet: Sheet, served: Sequence[Served], notes: list[str], draft: Draft
    ) -> Learned:
        classes = Classes(draft, self._given_classes)
        known = len(classes.labels)
        lesson = self._lesson(sheet, classes)
        batch = self._featuriser.batch(sheet, draft, lesson.weights, monitor.examples(draft), notes)
        taught = lesson
        if self.task == "classification":
            factors = classes.count(lesson, getattr(self.params, "class_weight", None))
            taught = replace(lesson, weights=lesson.weights * factors)
        with np.errstate(all="ignore"):  # whatever overflows is caught below
            said = self._decided(self.learner.run(draft, batch, taught), classes)
        said = as_served(said, served, classes, lesson) if served else said
        monitor.record(draft, self._measured, said, lesson, known)
        if not (delta := draft.delta()).finite:
            raise InvalidInput(
                "These rows hold numbers so large that the model would overflow. Nothing was "
                "learned. Correct them, or send them in smaller units."
            )
        report = self._progress(draft, classes)
        report["notes"] = list(dict.fromkeys(notes + stream_notes(draft, classes)))
        return Learned(delta, report)

    def _lesson(self, sheet: Sheet, classes: Classes) -> Lesson:
        weights, target = read_weights(sheet, self.settings.weights), self.blueprint.target
        y, known = np.full(sheet.count, np.nan), np.ones(sheet.count, np.int64)
        if target and self.task == "classification":
            y, known = classes.read(sheet, target)
        elif target and self.task == "anomaly":
            weights = weights * ~marks(sheet, target, self.settings.positive)
        elif target:
            y = read_numbers(sheet, target)
        return Lesson(y, weights, known, len(classes.labels))

    def answer(self, state: State, sheet: Sheet, explain: bool = False) -> dict[str, Any]:
        """The fields of a `predict` answer."""
        if not sheet.count:
            return {"predictions": [], "notes": []}
        return state.read(partial(self._answer, sheet.respelled(self._known_columns), explain))

    def _answer(self, sheet: Sheet, explain: bool, draft: Draft) -> dict[str, Any]:
        classes = Classes(draft, self._given_classes)
        lesson = Lesson(_NO_ROWS, _NO_ROWS, np.empty(0, np.int64), len(classes.labels))
        notes = list(sheet.notes)
        batch = self._featuriser.batch(sheet, draft, _NO_ROWS, 0, notes)
        with np.errstate(all="ignore"):
            said = self._decided(self.learner.run(draft, batch, lesson), classes)
            answer: dict[str, Any] = {"predictions": said.values}
            answer |= self.learner.details(draft, batch)
            if explain:
                answer |= self.learner.explain(draft, batch, self._target(classes), said)
        if said.probabilities is not None:
            labels, order = classes.labels, self._order(classes)
            answer["predictions"] = [labels[at] if labels else None for at in said.values.tolist()]
            answer["classes"] = [labels[number] for number in order]
            answer["probabilities"] = said.probabilities.take(np.array(order, np.int64), axis=1)
        if self.task == "anomaly":
            answer["scores"] = said.scores
        is_empty = not (self.fitted or monitor.examples(draft))
        answer["notes"] = (
            [*sheet.notes, "This model has learned nothing yet."] if is_empty else notes
        )
        return answer

    def _decided(self, said: Prediction, classes: Classes) -> Prediction:
        threshold = getattr(self.params, "threshold", None)
        if threshold is None or said.probabilities is None or len(classes.labels) != 2:
            return said
        if (positive := classes.positive(self.settings.positive)) is None:
            return said
        reached = said.probabilities[:, positive] >= threshold
        return replace(said, values=np.where(reached, positive, 1 - positive))

    def positive(self, draft: Draft) -> Label | None:
        classes = Classes(draft, self._given_classes)
        number = classes.positive(self.settings.positive)
        return self.settings.positive if number is None else classes.labels[number]

    def outline(self, draft: Draft) -> dict[str, Any]:
        """The fields of a version's description that learning changes, but for the summary."""
        classes = Classes(draft, self._given_classes)
        return self._progress(draft, classes) | {
            "features": self._schema(draft).names,
            "classes": [classes.labels[number] for number in self._order(classes)] or None,
            "positive": self.positive(draft),
        }

    def columns(self, draft: Draft) -> list[str]:
        """All that it reads: its features, and any that have come since it was trained."""
        return list(dict.fromkeys(self._schema(draft).names + draft.names("columns")))

    def typical(self, draft: Draft) -> Vector:
        """The do-nothing answer: the mean target, or each class's share."""
        if self.task != "classification":
            return self.fitted.typical if self.fitted else monitor.typical(draft, self.task)
        classes = Classes(draft, self._given_classes)
        counts = classes.counts()
        if self.fitted:
            counts[: len(self.fitted.typical)] += self.fitted.typical * self.blueprint.examples
        shares: Vector = counts[self._order(classes)] / max(counts.sum(), 1.0)
        return shares

    def summary(self, draft: Draft) -> dict[str, Any]:
        target = self._target(Classes(draft, self._given_classes))
        with np.errstate(all="ignore"):
            return self.learner.summary(draft, all_features(draft), target)

    def report(self, draft: Draft) -> dict[str, Any]:
        classes = Classes(draft, self._given_classes)
        return self._progress(draft, classes) | {"notes": stream_notes(draft, classes)}

    def status(self, draft: Draft) -> dict[str, Any]:
        drift = {"error": monitor.error_drift(draft), "inputs": input_drift(draft)}
        return self.report(draft) | {"drift": drift}

    def history(self, draft: Draft) -> dict[str, Any]:
        examples, cost = monitor.history(draft)
        return {"cost": cost, "examples_seen": examples + self.blueprint.examples}

    def _progress(self, draft: Draft, classes: Classes) -> dict[str, Any]:
        positive = classes.positive(self.settings.positive) if len(classes.labels) == 2 else None
        overall, recent = monitor.metrics(draft, self._measured, positive)
        seen = self.blueprint.examples + monitor.examples(draft)
        return {"examples_seen": seen, "metrics": overall, "recent": recent}

    def _target(self, classes: Classes) -> Target:
        positive = int(classes.positive(self.settings.positive) != 0)
        return Target(self.task, self.blueprint.target, classes.labels, positive)

    def _order(self, classes: Classes) -> list[int]:
        """Classes that were given keep their places; without any, they are sorted."""
        return list(range(len(classes.labels))) if self._given_classes else classes.order()

    def _schema(self, draft: Draft) -> Schema:
        if self.fitted:
            return self.fitted.schema
        names = (
            self.learner.id_columns() or self.settings.features or sorted(draft.names("columns"))
        )
        return Schema(columns=[Column(name=name, type="category") for name in names])

    @cached_property
    def _given_classes(self) -> list[Label]:
        if self.task != "classification":
            return []
        trained = self.fitted.target.classes if self.fitted else []
        by_key: dict[str, Label] = {}
        for label in self.settings.classes:
            by_key.setdefault(class_key(label), label)
        for label in trained:
            by_key.pop(class_key(label), None)
        return [*trained, *by_key.values()]

    @cached_property
    def _known_columns(self) -> list[str]:
        names = self.fitted.schema.names if self.fitted else self.settings.features or []
        return [*names, *filter(None, [self.blueprint.target])]
