"""Calls the service with MLServer's own codecs and types."""

import json
import sys
from http.client import HTTPConnection

import pandas as pd
from mlserver.codecs import NumpyRequestCodec, PandasCodec
from mlserver.types import InferenceResponse, MetadataModelResponse

given = json.load(sys.stdin)
service = HTTPConnection("127.0.0.1", given["port"])


def call(path, body=None):
    service.request("POST" if body else "GET", f"/v2/models/{path}", body)
    response = service.getresponse()
    content = response.read()
    assert response.status == 200, content
    return content


def infer(model, codec, payload, **options):
    request = codec.encode_request(payload, **options)
    answer = call(f"{model}/infer", request.model_dump_json().encode())
    return codec.decode_response(InferenceResponse.model_validate_json(answer))


table = pd.DataFrame(given["rows"])
metadata = MetadataModelResponse.model_validate_json(call(given["classifier"]))
found = {
    "inputs": [each.name for each in metadata.inputs],
    "frames": [
        infer(given["classifier"], PandasCodec, frame, use_bytes=use_bytes).to_dict("list")
        for frame in (table, table.dropna())
        for use_bytes in (True, False)
    ],
    "array": infer(given["regressor"], NumpyRequestCodec, table[["area", "age"]].values).tolist(),
}
print(json.dumps(found))
