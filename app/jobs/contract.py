"""What a kind of job provides, and how it reaches its datasets and models."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from sqlalchemy import Connection, select

from app.cluster.choice import view_of
from app.datasets import service as datasets
from app.errors import Conflict
from app.ml.estimator import Options
from app.ml.model import Predictor
from app.ml.run import Run
from app.ml.training.examples import Source
from app.models import service as models
from app.models.references import Version, by_id, resolve
from app.online.journal import scorer
from app.storage.schema import metadata
from app.storage.store import Store
from app.storage.sweep import unless_deleted

# Makes a job's work visible and gives its result, in the transaction that marks its success.
Commit = Callable[[Connection], dict[str, Any]]

_TABLES = {"dataset": "datasets", "model": "versions", "file": "files"}


class Inputs:
    """A name resolves once, when the job is submitted, and keeps that meaning when it runs."""

    def __init__(self, store: Store, pinned: dict[str, str] | None = None) -> None:
        self.store = store
        self.pinned = dict(pinned or {})
        self._checking = pinned is None
        self._opened: dict[str, Source] = {}

    def dataset(self, reference: str) -> Source:
        key = f"dataset:{reference}"
        if key not in self._opened:
            with self.store.database.read() as connection:
                row = datasets.find(connection, self.pinned.get(key, reference))
            self.pinned[key] = row.id
            with unless_deleted(self.store, row.blob):
                view = view_of(self.store, row.blob, self._checking)
            self._opened[key] = Source(row.name, view, row.id)
        return self._opened[key]

    def version(self, reference: str) -> Version:
        key, connection = f"model:{reference}", self.store.database.raw()
        if key not in self.pinned:
            self.pinned[key] = resolve(connection, reference).id
        return by_id(connection, self.pinned[key])

    def model(self, reference: str, dataset: str) -> Predictor:
        """A live version is taken as it stands, and reads those of its columns that are there."""
        version = self.version(reference)
        if version.online:
            return scorer(self.store, version, self.dataset(dataset).schema)
        return models.load(self.store, version)

    def confirm(self, connection: Connection) -> None:
        """In the transaction that queues the job, after which none of them can be deleted."""
        for key, pinned in self.pinned.items():
            kind, _, reference = key.partition(":")
            ids = metadata.tables[_TABLES[kind]].c.id
            if not connection.scalar(select(ids).where(ids == pinned)):
                raise Conflict(f'The {kind} "{reference}" has just been deleted. Choose another.')

    def names_of(self, reference: str) -> dict[str, Any]:
        version = self.version(reference)
        return {"model": version.model, "version": version.number}


class JobRequest(Options):
    """The body of `POST /v1/jobs/{kind}`. Its docstring documents that endpoint."""

    kind: ClassVar[str]
    examples: ClassVar[dict[str, dict[str, Any]]]

    @abstractmethod
    def check(self, inputs: Inputs) -> None:
        """Fetch every input, and raise for all that can be seen to fail before starting."""

    @abstractmethod
    def run(self, inputs: Inputs, run: Run) -> Commit:
        """Do the work in a worker process. It may be run again, so only the commit may show."""
