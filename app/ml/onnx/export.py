"""The whole graph: one input for each column, and the outputs `predict` and `predict_proba`."""

import json
from typing import Any

import numpy as np
from google.protobuf.message import EncodeError  # type: ignore[import-untyped]
from onnx import helper

from app.ml.label_arrays import label_array
from app.ml.model import FittedModel
from app.ml.onnx.estimators import predicted
from app.ml.onnx.graph import Graph, NotExportable
from app.ml.onnx.preparation import prepared

_OUTPUTS = ("predict", "predict_proba")


def to_onnx(model: FittedModel[Any], algorithm: str) -> bytes:
    for name in _OUTPUTS:
        if name in model.schema.by_name:
            raise NotExportable(f'A column named "{name}", as an output is,')
    graph, target = Graph(model.schema.names), model.target
    X = prepared(graph, model.schema, model.plan)
    values, probabilities = predicted(X, algorithm, model.estimator, target)
    properties = {"algorithm": algorithm, "task": target.task}
    if probabilities is None:
        example = model.rehearse().values
        graph.output("predict", values, example.dtype, example.shape[1:])
    else:
        labels = label_array(target.classes)
        graph.output("predict", values.look_up(labels), labels.dtype, ())
        graph.output("predict_proba", probabilities, np.float64, [len(labels)])
        properties["classes"] = json.dumps(target.classes)
    proto = graph.model()
    helper.set_model_props(proto, properties)
    try:
        content: bytes = proto.SerializeToString()
    except EncodeError:
        raise NotExportable("A model of over 2 GB") from None
    return content
