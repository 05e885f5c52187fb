"""Calls the service as MLflow calls a served model, with and without MLFLOW_TRACKING_TOKEN."""

import json
import os
import sys

from mlflow.deployments import PredictionsResponse
from mlflow.exceptions import RestException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request_safe

given = json.load(sys.stdin)


def predictions():
    credentials, body = get_default_host_creds(given["url"]), {"dataframe_records": given["rows"]}
    answer = http_request_safe(credentials, "/invocations", "POST", json=body)
    return PredictionsResponse.from_json(answer.text).get_predictions("ndarray").tolist()


found = {}
try:
    predictions()
except RestException as error:
    found["refused"] = error.error_code
os.environ["MLFLOW_TRACKING_TOKEN"] = given["key"]
print(json.dumps(found | {"predictions": predictions()}))
