from fastapi import APIRouter

from ...contract.trainings import ModelVersion
from ...contract.values import Number, Page
from ...store import switching, versions
from ..access import Admin, LearnerName, Paged, Reader, Service, TheLearner

router = APIRouter(prefix="/models", tags=["models"])


@router.get("")
def list_versions(_: Reader, service: Service, learner: TheLearner, paging: Paged) -> Page[ModelVersion]:
    with service.sql.read() as session:
        return versions.listed(session, learner, paging)


@router.post("/{version}/activate")
async def activate(_: Admin, service: Service, name: LearnerName, version: Number) -> ModelVersion:
    """Serves this version, with every label. Going back to an older one also turns `auto_promote` off."""
    active = await service.with_learner(
        name, lambda loaded: switching.activate(service.stores, service.loader, loaded, version)
    )
    await service.learners.fresh(name)
    return active
