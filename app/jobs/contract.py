"""What a kind of job provides, and how it reaches its datasets and models."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from sqlalchemy import Connection

from app.datasets import service as datasets
from app.errors import InvalidInput
from app.ml.estimator import Options
from app.ml.model import FittedModel
from app.ml.run import Run
from app.ml.training.examples import Source
from app.models import service as models
from app.models.references import Version, by_id, resolve
from app.storage.store import Store

# Makes a job's work visible and gives its result, in the transaction that marks its success.
Commit = Callable[[Connection], dict[str, Any]]


class Inputs:
    """A name resolves once, when the job is submitted, and keeps that meaning when it runs."""

    def __init__(self, store: Store, pinned: dict[str, str] | None = None) -> None:
        self.store = store
        self.pinned = dict(pinned or {})

    def dataset(self, reference: str) -> Source:
        key = f"dataset:{reference}"
        row, table = datasets.load(self.store, self.pinned.get(key, reference))
        self.pinned[key] = row.id
        return Source(row.name, table)

    def dataset_id(self, reference: str) -> str:
        self.dataset(reference)
        return self.pinned[f"dataset:{reference}"]

    def trained_version(self, reference: str) -> Version:
        key, connection = f"model:{reference}", self.store.database.raw()
        if key not in self.pinned:
            self.pinned[key] = resolve(connection, reference).id
        version = by_id(connection, self.pinned[key])
        if version.online:
            raise InvalidInput(
                f'"{reference}" learned online, and jobs take versions that a job trained. '
                "Name such a version, or post the rows to its `predict`."
            )
        return version

    def model(self, reference: str) -> FittedModel[Any]:
        return models.load(self.store, self.trained_version(reference))

    def names_of(self, reference: str) -> dict[str, Any]:
        version = self.trained_version(reference)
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
