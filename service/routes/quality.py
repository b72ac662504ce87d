from fastapi import APIRouter

from ...contract.quality import Confusion, LiveAccuracy, Suspect
from ...contract.values import Page
from ...store import audits, reviewing
from ..access import Labeler, LearnerName, Paged, Reader, Service, TheLearner

router = APIRouter(tags=["quality"])


@router.get("/accuracy")
def get_accuracy(_: Reader, service: Service, learner: TheLearner) -> LiveAccuracy:
    """How often cameras were told the right thing, by the audits."""
    with service.sql.read() as session:
        return audits.live_accuracy(session, learner.id)


@router.get("/suspects")
async def list_suspects(_: Labeler, service: Service, name: LearnerName, paging: Paged) -> Page[Suspect]:
    """The examples most likely mislabelled, likeliest first."""
    return await service.with_learner(name, lambda loaded: reviewing.suspects(service.sql, loaded, paging))


@router.get("/confusions")
async def list_confusions(_: Labeler, service: Service, name: LearnerName, paging: Paged) -> Page[Confusion]:
    """Pairs of classes, by how many examples of the first are taken for the second."""
    return await service.with_learner(name, lambda loaded: reviewing.confusions(loaded, paging))
