"""From a bundle's untrusted bytes to a model that has passed its checks and a trial."""

import io
import json
import zipfile
from typing import Any, NamedTuple

import numpy as np

from app.errors import InvalidInput, TooLarge, quoted
from app.exports.bundle import Bundle, Document
from app.exports.checks import Unsound, check_model, require
from app.ml.model import FittedModel, load_model
from app.ml.online.blueprint import Blueprint
from app.ml.online.model import LiveModel
from app.ml.online.state import Delta, State
from app.ml.registry import ALGORITHMS
from app.ml.stored import load
from app.tables.limits import check_unpacked

_REMEDY = "Send a file from `export?format=fitserve`, unchanged."


class Learning(NamedTuple):
    model: LiveModel
    state: State


def open_bundle(packed: bytes) -> tuple[Bundle, FittedModel[Any] | Learning]:
    try:
        bundle = Bundle.unpack(packed)
        document = bundle.manifest.document
        _check_algorithm(document)
        if bundle.state is None:
            return bundle, _trained(bundle.content, document)
        return bundle, _learning(bundle.content, _state(bundle.state, len(packed)), document)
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


def _learning(content: bytes, state: State, document: Document) -> Learning:
    _check_archive(content)
    blueprint = load(Blueprint, content)
    stated = (document.algorithm, document.task, document.target)
    require((blueprint.algorithm, blueprint.task, blueprint.target) == stated, "algorithm")
    if blueprint.trained is not None:
        _trained(blueprint.trained.tobytes(), document)
    model = LiveModel(blueprint)
    model.rehearse(state)
    state.read(model.outline)
    return Learning(model, state)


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


def _state(content: bytes, packed_bytes: int) -> State:
    """Kernels get copies of rows in the shapes that they ask for, so any shape is safe."""
    delta, size = Delta.decode(content), 0
    for indices, values in delta.rows.values():
        require((indices >= 0).all(), "live state")
        size += (int(indices.max(initial=-1)) + 1) * max(values.shape[1], 1) * values.itemsize
    check_unpacked(size, packed_bytes)
    require(delta.finite, "live state")
    for names in delta.names.values():
        require(isinstance(names, list) and set(map(type, names)) <= {str}, "live state")
        require(len(set(names)) == len(names), "live state")
    return State(delta)
