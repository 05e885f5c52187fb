"""Every kind of job. Each gets its endpoint from being listed here."""

from app.jobs.contract import JobRequest
from app.jobs.kinds.ceiling import CeilingRequest
from app.jobs.kinds.diagnose import DiagnoseRequest
from app.jobs.kinds.evaluate import EvaluateRequest
from app.jobs.kinds.ocr import OcrRequest
from app.jobs.kinds.ocr_evaluate import OcrEvaluateRequest
from app.jobs.kinds.predict import PredictRequest
from app.jobs.kinds.search import SearchRequest
from app.jobs.kinds.train import TrainRequest

_REQUESTS: list[type[JobRequest]] = [
    TrainRequest,
    SearchRequest,
    EvaluateRequest,
    PredictRequest,
    DiagnoseRequest,
    CeilingRequest,
    OcrRequest,
    OcrEvaluateRequest,
]
KINDS = {request.kind: request for request in _REQUESTS}
