from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from ...contract.trainings import ModelVersion
from ...contract.values import Number, Page
from ...models.checkpoint import read_checkpoint
from ...store import exports, switching, versions
from .. import model_upload
from ..access import Admin, LearnerName, Paged, Reader, Service, TheLearner

router = APIRouter(prefix="/models", tags=["models"])


class Safetensors(Response):
    media_type = "application/octet-stream"


@router.get("")
def list_versions(_: Reader, service: Service, learner: TheLearner, paging: Paged) -> Page[ModelVersion]:
    with service.sql.read() as session:
        return versions.listed(session, learner, paging)


@router.post("", status_code=201, openapi_extra=model_upload.OPENAPI)
async def upload_model(caller: Admin, service: Service, learner: TheLearner, request: Request) -> ModelVersion:
    """Serves a checkpoint, or a plain safetensors classifier, and adds its classes."""
    checkpoint = await run_in_threadpool(read_checkpoint, *await model_upload.read_model(request))
    version = await run_in_threadpool(switching.add_upload, service.stores, learner.id, caller, checkpoint)
    return await activate(caller, service, learner.name, version)


@router.post("/{version}/activate")
async def activate(_: Admin, service: Service, name: LearnerName, version: Number) -> ModelVersion:
    """Serves this version, with every label. Going back to an older one also turns `auto_promote` off."""
    active = await service.with_learner(
        name, lambda loaded: switching.activate(service.stores, service.loader, loaded, version)
    )
    await service.learners.fresh(name)
    return active


@router.get("/{version}/checkpoint", response_class=Safetensors)
async def download_checkpoint(_: Admin, service: Service, name: LearnerName, version: Number) -> Response:
    """This version's encoder, and the classes as they now are, for another learner to start from."""
    return Safetensors(
        await service.with_learner(
            name, lambda loaded: exports.checkpoint(service.stores, service.loader, loaded, version).to_bytes()
        )
    )


@router.get("/{version}/snapshot", response_class=Safetensors)
async def download_snapshot(_: Admin, service: Service, name: LearnerName, version: Number) -> Response:
    """The weights, calibration and embedded examples from which `owlstream export` builds an ONNX file."""
    return Safetensors(
        await service.with_learner(
            name, lambda loaded: exports.snapshot(service.stores, service.loader, loaded, version).to_bytes()
        )
    )
