"""Making live versions: from nothing, from a frozen one, and by way of a snapshot."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select, update

from app.datasets import service as datasets
from app.errors import Conflict, InvalidInput, quoted
from app.ml.legend import Task
from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.registry import learner_for
from app.ml.online.settings import LiveSettings
from app.ml.online.state import State
from app.models import service as models
from app.models.aliases import point
from app.models.readers import refuse_reader
from app.models.references import LATEST, PRODUCTION, Version, resolve
from app.online import journal
from app.online.journal import Replica, Replicas
from app.online.schemas import CreateRequest
from app.storage.database import bare
from app.storage.schema import aliases, version_contents, versions
from app.storage.schema import models as model_names
from app.storage.store import Store
from app.web.idempotency import RequestKey, once


def create(store: Store, request: CreateRequest, key: RequestKey | None) -> dict[str, Any]:
    """A version with no dataset, or one that continues a trained version under new settings."""
    notes: list[str] = []
    if request.start:
        blueprint, document = _continuing(store, request, request.start)
    else:
        blueprint, document = _empty(request, notes), {}
    model = LiveModel(blueprint)
    side_datasets = {} if request.start else model.params.side_datasets()
    state = model.start({key: datasets.load(store, name)[1] for key, name in side_datasets.items()})
    model.rehearse(state)
    document |= {
        "algorithm": blueprint.algorithm,
        "task": blueprint.task,
        "target": blueprint.target,
        "notes": notes,
        "request": request.model_dump(mode="json", exclude_unset=True),
    }

    def add() -> dict[str, Any]:
        taken = connection.scalar(select(model_names.c.name).filter_by(name=request.name))
        if taken and not (request.start or request.new_version):
            raise Conflict(
                f'There is a model "{request.name}" already. Choose another name, or send '
                '"new_version": true to start it afresh as a new version.'
            )
        version = _add(store, connection, request.name, document, model, state)
        return models.describe(connection, version)

    with store.database.write() as connection:
        return once(connection, store.settings, key, add)


def _empty(request: CreateRequest, notes: list[str]) -> Blueprint:
    if (params := request.algorithm) is None:
        raise InvalidInput(
            'Name an `algorithm`: "logistic_regression" for classes, "linear_regression" for '
            "numbers. With no rows yet, the target cannot suggest one."
        )
    given = params.model_fields_set - {"name"}
    if unused := sorted(given - learner_for(params).honours):
        notes.append(f"These settings have no effect on learning online: {quoted(unused)}.")
    task: Task = getattr(params, "task", None) or params.tasks[0]
    if len(params.tasks) > 1 and "task" not in given:
        notes.append(
            f'The task is {task}. For a number, set the algorithm\'s "task" to regression.'
        )
    if request.target is None and task in ("classification", "regression"):
        raise InvalidInput(f"{params.name} needs a `target`: the column that it is to predict.")
    if request.target is not None and task == "clustering":
        raise InvalidInput(f"{params.name} takes no `target`. Leave it out.")
    # The step may be set on the algorithm, as in a training request.
    step = params.model_dump(include=given & {"learning_rate", "schedule"}, exclude_none=True)
    settings = LiveSettings.model_validate(step | request.live_settings())
    return Blueprint(params.model_dump(mode="json"), task, request.target, settings)


def _continuing(
    store: Store, request: CreateRequest, reference: str
) -> tuple[Blueprint, dict[str, Any]]:
    with store.database.read() as connection:
        source = resolve(bare(connection), reference)
        document = models.document_of(connection, source)
    refuse_reader(source)
    if source.online:
        raise InvalidInput(f'"{reference}" already learns online. `start` takes a trained version.')
    if request.algorithm or request.target:
        raise InvalidInput("`start` brings its own algorithm and target. Leave those out.")
    blueprint = Blueprint.of_trained(document, models.read_content(store, source))
    settings = blueprint.settings.model_dump() | request.live_settings()
    blueprint = replace(blueprint, settings=LiveSettings.model_validate(settings))
    return blueprint, document | _lineage(source)


def _lineage(source: Version) -> dict[str, Any]:
    return {"started_from": f"{source.model}@{source.number}", "notes": []}


def _add(
    store: Store,
    connection: Connection,
    name: str,
    document: dict[str, Any],
    model: LiveModel,
    state: State,
) -> Version:
    document = document | state.read(model.outline) | {"online": model.settings.model_dump()}
    content = models.stage_model(store, model.blueprint)
    version, _ = models.add_version(connection, name, document, {}, {}, content, live=True)
    journal.begin(bare(connection), version, state)
    return version


def is_pinned(reference: str) -> bool:
    """Whether it names a version by number, and so cannot follow to a new one."""
    return reference.partition("@")[2].isdigit()


def open_live(store: Store, connection: Connection, reference: str, source: Replica) -> Version:
    """A live version that starts where `source` stands. The name or alias follows it."""
    name = source.version.model
    document = models.document_of(connection, source.version) | _lineage(source.version)
    version = _add(store, connection, name, document, source.model, source.state)
    tag = reference.partition("@")[2] or PRODUCTION
    if tag != LATEST and connection.scalar(
        select(aliases.c.alias).filter_by(model=name, alias=tag)
    ):
        point(connection, tag, version)
    return version


def refresh_document(connection: Connection, replica: Replica) -> dict[str, Any]:
    """Lists and alias checks read the stored description, which learning leaves behind."""
    outline = replica.state.read(replica.model.outline)
    document = models.document_of(connection, replica.version) | outline
    stored = version_contents.c.version_id == replica.version.id
    connection.execute(update(version_contents).where(stored).values(document=document))
    return outline


def snapshot(
    store: Store, replicas: Replicas, reference: str, key: RequestKey | None
) -> dict[str, Any]:
    def freeze() -> dict[str, Any]:
        version = resolve(bare(connection), reference)
        refuse_reader(version)
        if not version.live:
            raise Conflict(
                f'"{version.model}@{version.number}" is frozen: it is a snapshot already.'
            )
        replica = replicas.current(version)
        outline = refresh_document(connection, replica)
        connection.execute(update(versions).filter_by(id=version.id).values(live=False))
        successor = None
        if not is_pinned(reference):
            successor = open_live(store, connection, reference, replica).number
        return {
            "model": version.model,
            "version": version.number,
            "live_version": successor,
            "examples_seen": outline["examples_seen"],
        }

    _preload(store, replicas, reference)
    with store.database.write() as connection:
        return once(connection, store.settings, key, freeze)


def roll_back(
    store: Store, replicas: Replicas, reference: str, number: int, key: RequestKey | None
) -> dict[str, Any]:
    if is_pinned(reference):
        raise InvalidInput("Roll back a name or an alias. A numbered version never moves.")
    wanted = f"{reference.partition('@')[0]}@{number}"

    def reopen() -> dict[str, Any]:
        previous, source = (resolve(bare(connection), each) for each in (reference, wanted))
        if source.live:
            raise Conflict(f'"{wanted}" is still learning. Roll back to a frozen version.')
        version = open_live(store, connection, reference, replicas.current(source))
        return {"model": version.model, "version": version.number, "previous": previous.number}

    _preload(store, replicas, wanted)
    with store.database.write() as connection:
        return once(connection, store.settings, key, reopen)


def _preload(store: Store, replicas: Replicas, reference: str) -> None:
    """Loading may compile, which must not happen under the write lock."""
    replicas.current(resolve(store.database.raw(), reference))
