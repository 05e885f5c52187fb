"""From a bundle's untrusted bytes to a model that has passed its checks and a trial."""

import io
import json
import zipfile
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.errors import InvalidInput, TooLarge, quoted
from app.exports.bundle import Bundle, Document
from app.exports.checks.arrays import Unsound, require
from app.exports.checks.live import checked_state
from app.exports.checks.model import check_model
from app.ml.model import FittedModel, load_model
from app.ml.ocr.reader import Reader
from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.state import State
from app.ml.registry import ALGORITHMS
from app.ml.stored import load
from app.models.readers import READER
from app.storage.encoding import to_json

_REMEDY = "Send a file from `export?format=fitserve`, unchanged."


class Learning(NamedTuple):
    model: LiveModel
    state: State


def open_bundle(packed: bytes) -> tuple[Bundle, FittedModel[Any] | Learning | Reader]:
    try:
        bundle = Bundle.unpack(packed)
        document = bundle.manifest.document
        if document.algorithm["name"] == READER:
            reader = _reader(bundle.content, document)
            return _summarised(bundle, reader.summary()), reader
        _check_algorithm(document)
        if bundle.state is None:
            model = _trained(bundle.content, document)
            own = (model.schema.names, model.target.classes)
            require((document.features, document.classes or []) == own, "description")
            return _summarised(bundle, model.estimator.summary(model.legend)), model
        live = _live(bundle.content, document)
        return bundle, Learning(live, checked_state(live, bundle.state, len(packed)))
    except (InvalidInput, TooLarge):
        raise
    except Unsound as fault:
        raise InvalidInput(f"This bundle is damaged, in its {fault}. {_REMEDY}") from fault
    except Exception as error:
        # Whatever fails on these bytes, the fault is theirs.
        raise InvalidInput(f"This is not a fitserve bundle, or is damaged. {_REMEDY}") from error


def _check_algorithm(document: Document) -> None:
    name = document.algorithm["name"]
    if name not in ALGORITHMS:
        raise InvalidInput(f"This fitserve has no algorithm {quoted([name])}. Upgrade to use it.")
    params = ALGORITHMS[name].params.model_validate(document.algorithm)
    require(document.task in params.tasks, "task")


def _trained(content: bytes, document: Document) -> FittedModel[Any]:
    _check_archive(content)
    model = load_model(document.algorithm["name"], content)
    require((model.target.task, model.target.name) == (document.task, document.target), "task")
    check_model(model)
    return model


def _reader(content: bytes, document: Document) -> Reader:
    _check_archive(content)
    reader = load(Reader, content)
    require(document.task == "reading" and reader.sound(), "reader")
    return reader


def _summarised(bundle: Bundle, summary: dict[str, Any]) -> Bundle:
    """What the model itself can tell is not taken from the manifest."""
    plain = orjson.loads(to_json(summary))
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"summary": plain}))


def _live(content: bytes, document: Document) -> LiveModel:
    _check_archive(content)
    blueprint = load(Blueprint, content)
    stated = (document.algorithm, document.task, document.target)
    require((blueprint.algorithm, blueprint.task, blueprint.target) == stated, "algorithm")
    if blueprint.trained is not None:
        _trained(blueprint.trained.tobytes(), document)
    return LiveModel(blueprint)


def _check_archive(content: bytes) -> None:
    """A stored model must not load as more than its size: no packing, no array used twice."""
    named: list[str] = []

    def note(part: dict[str, Any]) -> None:
        if "$array" in part:
            named.append(f"{part['$array']}.npy")
        # Given anything but its three arrays, SciPy would build a matrix of any size.
        require("$sparse" not in part or len(part["$sparse"]) == 3, "arrays")

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        require(all(each.compress_type == zipfile.ZIP_STORED for each in members), "arrays")
        require(sum(each.compress_size for each in members) <= len(content), "arrays")
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        json.loads(arrays["structure"].tobytes(), object_hook=note)
    require(
        sorted([*named, "structure.npy"]) == sorted(each.filename for each in members), "arrays"
    )
