"""Each stored field of each algorithm, altered in turn: it is refused, or the model still works."""

from contextlib import suppress
from dataclasses import fields, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from app.errors import FitserveError
from app.exports.checks.live import checked_state
from app.exports.checks.model import check_model
from app.exports.opening import open_bundle
from app.files.images import decode
from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.registry import LEARNERS
from app.ml.online.settings import LiveSettings
from app.ml.online.sheet import Sheet
from app.ml.recommend.recommender import Recommender
from app.ml.run import Run
from app.ml.stored import Stored
from app.ml.training.problem import Problem
from app.ml.training.recipe import Recipe
from app.ocr.answers import answer, read
from app.storage.encoding import to_json
from benchmarks.photographs import close_ups
from tests.ml.test_conformance import CASES, fit, problem_for, source_of, table_for
from tests.support.live import records
from tests.support.readers import FONT, number
from tests.support.saving import dump

# Of overflow, which a service only logs.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# A detector may have no categories, and so no columns here.
ANY_LENGTH = ".novelty"


def reshaped(array):
    if not isinstance(array, np.ndarray):
        return
    yield array[None]
    yield np.ones(array.shape, np.float16)
    if array.size:
        yield array[:-1] if len(array) > 1 else np.concatenate([array, array])
        yield array[..., :0]


def revalued(value):
    if isinstance(value, np.ndarray) and value.dtype.kind in "if":
        extremes = (-7, 10**8) if value.dtype.kind == "i" else (np.nan, -1e30, 1e30)
        yield from (np.full_like(value, extreme) for extreme in (0, *extremes))
    elif type(value) in (int, float):
        yield from map(type(value), (0, -7, 10**12))
        yield from [np.nan] * isinstance(value, float)
    elif isinstance(value, list | dict) and value:
        yield type(value)()
        yield from [value[:-1], value * 2] if isinstance(value, list) else []
    elif isinstance(value, bool):
        yield not value


def alterations(value, change, path=""):
    """Pairs of a field's path, and the whole value with just that field changed."""
    yield from ((path, changed) for changed in change(value))
    if isinstance(value, Stored):
        for field in fields(value):
            for where, new in alterations(
                getattr(value, field.name), change, f"{path}.{field.name}"
            ):
                yield where, replace(value, **{field.name: new})
    elif isinstance(value, list) and value and isinstance(value[0], Stored):
        yield from (
            (where, [new, *value[1:]]) for where, new in alterations(value[0], change, path)
        )


def accepted(model):
    """An import takes any failure of these for a fault of the bundle."""
    with suppress(Exception):
        check_model(model)
        model.estimator.summary(model.legend)
        return True
    return False


def use(model, problem):
    table = problem.examples.table.take(np.arange(20))
    model.answer(table)
    with suppress(FitserveError):
        model.answer(table, explain=True)
    if model.target.task == "projection":
        model.reconstruct(model.predict(table).values.tolist())
    if isinstance(recommender := model.estimator, Recommender):
        catalogue = recommender.catalogue
        for taste in (recommender.taste_at(0), catalogue.fold_in(np.arange(3), np.ones(3))):
            catalogue.top(taste, 5)
        catalogue.similar(len(catalogue.trust) - 1, 5)
    if problem.params.name in LEARNERS:
        with suppress(FitserveError):
            live = continued(model, problem)
            live.rehearse(live.start({}))


def continued(model, problem):
    algorithm, target = problem.params.model_dump(mode="json"), model.target
    trained = np.frombuffer(dump(model), np.uint8)
    return LiveModel(Blueprint(algorithm, target.task, target.name, LiveSettings(), trained))


def failures_of(problem):
    model = fit(problem)
    assert accepted(model)
    for path, altered in alterations(model, reshaped):
        if accepted(altered) and not path.endswith(ANY_LENGTH):
            yield f"{path} has no rule"
    for path, altered in alterations(model, revalued):
        try:
            if accepted(altered):
                use(altered, problem)
        except Exception as error:
            yield f"{path}: {error!r}"


@pytest.mark.parametrize(("name", "task"), CASES)
def test_no_altered_field_gets_past_the_import_to_fail_later(name, task):
    assert list(failures_of(problem_for(name, task, 120))) == []


@pytest.mark.parametrize(
    ("algorithm", "prepare"),
    [
        ({"name": "svm", "kernel": "gaussian"}, {"polynomial_degree": 2, "transform": "gaussian"}),
        ({"name": "knn"}, {"derived": {"ratio": "far / near"}, "pca": {"components": 2}}),
        ({"name": "decision_tree"}, {}),
    ],
)
def test_nor_one_of_a_richer_preparation(algorithm, prepare):
    table = table_for("classification", 400)
    table["day"] = pd.to_datetime(np.arange(400) * 37 % 400, unit="D")
    table["town"] = [f"town-{row % 70}" for row in range(400)]
    table["skewed"] = np.exp(np.arange(400) % 23)
    table["note"] = [f"word{row % 9}x goes with term{row % 47}y and more" for row in range(400)]
    request = {"algorithm": algorithm, "prepare": prepare, "target": "y"}
    problem = Problem.pose(Recipe.model_validate(request), source_of(table), None, Run())
    assert list(failures_of(problem)) == []


def altered_states(whole):
    for name, (rows, values) in whole.rows.items():
        cells = [np.s_[:1, column] for column in range(min(values.shape[1], 8))]
        for where, extreme in [*product([...], (0, -7, 1e30)), *product(cells, (-7, 10**8))]:
            changed = values.copy()
            changed[where] = extreme
            altered = replace(whole, rows=whole.rows | {name: (rows, changed)})
            yield f"{name}[{where}] = {extreme}", altered
    for name, listed in whole.names.items():
        for changed in ([], listed[:1], [f"{each}?" for each in listed], [*listed, '"more"']):
            yield f"{name} = {changed[:2]}", replace(whole, names=whole.names | {name: changed})


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] in LEARNERS])
def test_nor_one_of_what_was_learned_online(name, task):
    problem, failures = problem_for(name, task, 120), []
    sheet = Sheet.of_objects(records(table_for(task, 120)[:12]))
    live = continued(fit(problem), problem)
    state = live.start({})
    state.apply(live.learn(state, sheet).delta)
    for path, altered in altered_states(state.whole()):
        try:
            state = checked_state(live, altered.encode(), 2**20)
        except Exception:
            continue
        try:
            with suppress(FitserveError):
                live.answer(state, sheet)
                live.learn(state, sheet)
        except Exception as error:
            failures.append(f"{path}: {error!r}")
    assert failures == []


def test_nor_one_of_a_reader(reader_bundle):
    _, reader = open_bundle(reader_bundle)
    image = decode(close_ups(FONT, number, 1, 0)[0].content)
    assert reader.sound()
    assert reader.read_line(image).words
    failures = [f"{path} has no rule" for path, new in alterations(reader, reshaped) if new.sound()]
    texts = [{"alphabet": each * len(reader.alphabet)} for each in "0 İß\0"]
    texts += [{"words": words} for words in ([""], ["?"], ["1" * 1000])]
    retold = [(ascii(change)[:40], replace(reader, **change)) for change in texts]
    for path, altered in [*alterations(reader, revalued), *retold]:
        try:
            for crop in (True, False) if altered.sound() else ():
                to_json(answer(image, read(altered, image, crop)))
        except Exception as error:
            failures.append(f"{path}: {error!r}")
    assert failures == []
