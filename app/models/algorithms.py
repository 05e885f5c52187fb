import inspect

from fastapi import APIRouter

from app.ml.online.registry import LEARNERS
from app.ml.registry import SETTINGS
from app.models.schemas import AlgorithmEntry
from app.web.responses import Json, Page, whole_page

router = APIRouter(tags=["Algorithms"])


@router.get("/v1/algorithms", response_model=Page[AlgorithmEntry])
def list_algorithms() -> Json:
    """Every algorithm, with the JSON Schema of its settings."""
    return whole_page(
        [
            {
                "name": name,
                "description": inspect.getdoc(params),
                "tasks": params.tasks,
                "online": name in LEARNERS,
                "settings": params.model_json_schema(),
            }
            for name, params in SETTINGS.items()
        ]
    )
