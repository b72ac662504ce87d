from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from ...contract.learners import DEFAULT_LEARNER
from ..access import Service, Viewer

router = APIRouter(tags=["operations"])


@router.get("/health/live")
async def live() -> dict[str, str]:
    return {"status": "live"}


@router.get("/health/ready")
async def ready(service: Service) -> dict[str, str]:
    """200 when the default learner can judge frames, even with the stores down."""
    await service.learners.fresh_or_last(DEFAULT_LEARNER)
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(caller: Viewer, service: Service) -> Response:
    return Response(service.metrics.scrape(caller.learner), media_type=CONTENT_TYPE_LATEST)
