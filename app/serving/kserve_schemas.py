"""The Open Inference Protocol's answers, for the OpenAPI document."""

from pydantic import BaseModel, Field

from app.serving.kserve_tensors import Datatype
from app.tables.table import Label


class InferenceError(BaseModel):
    error: str


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int] = Field(description="-1 stands for any number of rows.")


class OutputTensor(TensorMetadata):
    parameters: dict[str, Label]
    data: list[Label | None] | None = Field(None, description="Row by row. Absent if binary.")


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str] = Field(description="`classes` as a JSON list, and `notes`.")
    outputs: list[OutputTensor]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]


class ModelConfig(BaseModel):
    name: str
    platform: str
    max_batch_size: int
    input: list[TensorConfig]
    output: list[TensorConfig]


class ModelReadiness(BaseModel):
    name: str
    ready: bool


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ServerLiveness(BaseModel):
    live: bool


class ServerReadiness(ServerLiveness):
    ready: bool


class IndexedVersion(BaseModel):
    name: str
    version: str
    state: str
    reason: str
