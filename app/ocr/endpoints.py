from fastapi import APIRouter

router = APIRouter(prefix="/v1/models/{model}", tags=["Text in images"])
