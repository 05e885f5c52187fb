"""Puts requests to MLflow's own scoring server, in process, with a linear model of given terms."""

import json
import sys

import mlflow.pyfunc
import pandas as pd
from mlflow.models import infer_signature
from mlflow.pyfunc import scoring_server
from starlette.testclient import TestClient

given = json.load(sys.stdin)
terms = given["coefficients"]


class Linear(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return model_input[list(terms)].to_numpy() @ list(terms.values()) + given["intercept"]


def server(folder, signature):
    mlflow.pyfunc.save_model(
        folder, python_model=Linear(), signature=signature, pip_requirements=[]
    )
    return TestClient(scoring_server.init(mlflow.pyfunc.load_model(folder)))


client = server("model", infer_signature(pd.DataFrame({name: [0.5] for name in terms})))
answers = [client.request(**request) for request in given["requests"]]
print(json.dumps([[answer.status_code, answer.text] for answer in answers]))
