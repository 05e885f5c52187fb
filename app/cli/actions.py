"""What the commands do that takes several calls."""

import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from app.cli import reports
from app.cli.client import Client, Document, Query, new_key, path_of
from app.cli.failure import Failure, Unreachable
from app.cli.terminal import inert

STANDARD_STREAM = Path("-")
_LONGEST_MODEL_NAME = 64


def opened(path: Path) -> BinaryIO:
    return sys.stdin.buffer if path == STANDARD_STREAM else path.open("rb")


def name_of(path: Path) -> str:
    """`exports/House prices.csv.gz` gives `House-prices`, which suits a dataset and a model."""
    words = re.findall(r"[A-Za-z0-9]\w*", Path(path.name.removesuffix(".gz")).stem, re.ASCII)
    return "-".join(words)[:_LONGEST_MODEL_NAME] or "table"


def upload(client: Client, path: Path, name: str, options: Query) -> Document:
    with opened(path) as file:
        return client.upload(file, name, options)


def stored(client: Client, name: Path) -> str:
    """The id of the dataset that is meant by what is not a file."""
    try:
        return str(client.call("GET", path_of("datasets", str(name)))["id"])
    except Failure as error:
        if error.status != 404:
            raise
        raise Failure(f'There is no file or stored dataset "{name}".', error.problem) from error


def train_on_file(client: Client, path: Path, options: Query, request: Document) -> Document:
    """The upload stays only if a model comes of it, or still may."""
    dataset = upload(client, path, name_of(path), options)
    try:
        result = train(client, request | {"dataset": dataset["id"]})
    except Failure as error:
        if not isinstance(error, Unreachable):
            client.discard(dataset["id"])
        raise
    return result | {"dataset": dataset["id"], "notes": dataset["notes"] + result["notes"]}


def train(client: Client, request: Document) -> Document:
    return client.run_job("train", request, "Training")


def training_report(client: Client, result: Document) -> Iterable[str]:
    model = client.call("GET", path_of("models", f"{result['model']}@{result['version']}"))
    yield from reports.training(result, model)


def predict(client: Client, model: str, source: Path, options: Query, output: Path) -> Document:
    """By a job, which takes a file of any size. Neither of its datasets is kept."""
    options = [*_as_in_training(client, model), *options]
    with ExitStack() as tidying:
        dataset = upload(client, source, name_of(source) + f"-{new_key()[:8]}", options)
        tidying.callback(client.discard, dataset["id"])
        request = {"model": model, "dataset": dataset["id"], "output": f"{dataset['name']}-answers"}
        result = client.run_job("predict", request, "Predicting")
        tidying.callback(client.discard, result["dataset"])
        format = "parquet" if output.suffix.lower() == ".parquet" else "csv"
        _write(client.download(result["dataset"], format), output)
    kept = {key: result[key] for key in ("model", "version", "rows")}
    return kept | {"output": str(output), "notes": dataset["notes"] + result["notes"]}


def _as_in_training(client: Client, model: str) -> Query:
    """A short file may not show what 1.234 or 01/02/2024 means, but the model's dataset does."""
    request = client.call("GET", path_of("models", model)).get("training_request")
    if request:
        with suppress(Failure):  # it may have been deleted
            return [("like", stored(client, Path(request["dataset"])))]
    return []


def _write(chunks: Iterable[bytes], output: Path) -> None:
    if output != STANDARD_STREAM:
        # A failure must not leave half a file, nor spoil the one that was there.
        draft = output.with_name(f".{output.name}.{new_key()}")
        try:
            with draft.open("wb") as file:
                file.writelines(chunks)
            draft.replace(output)
        finally:
            draft.unlink(missing_ok=True)
    elif sys.stdout.isatty():
        print("\n".join(map(inert, b"".join(chunks).decode().split("\n"))), end="")
    else:
        sys.stdout.buffer.writelines(chunks)


def create_if_absent(client: Client, model: str, request: Document) -> None:
    try:
        client.call("GET", path_of("models", model))
    except Failure as error:
        if error.status != 404:
            raise
        if "algorithm" not in request:
            hint = "To make it, add --algorithm and, if it predicts a column, --target."
            raise Failure(f"{error.detail} {hint}", error.problem) from error
        client.call("POST", "/v1/models", json=request | {"name": model})
