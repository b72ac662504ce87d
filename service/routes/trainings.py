from fastapi import APIRouter

from ...contract.trainings import Training
from ...contract.values import Number, Page
from ...store import learners, trainings
from ..access import Admin, IdempotencyKey, Paged, Reader, Service, TheLearner

router = APIRouter(prefix="/trainings", tags=["trainings"])


@router.post("", status_code=202)
def request_training(_: Admin, service: Service, learner: TheLearner, key: IdempotencyKey = None) -> Training:
    """If an unfinished training will see every label so far, the answer is that one."""
    with service.sql.write() as session:
        return trainings.request(session, learners.lock(session, learner.id), "request", key)


@router.get("")
def list_trainings(_: Reader, service: Service, learner: TheLearner, paging: Paged) -> Page[Training]:
    with service.sql.read() as session:
        return trainings.listed(session, learner.id, paging)


@router.get("/{training_id}")
def get_training(_: Reader, service: Service, learner: TheLearner, training_id: Number) -> Training:
    with service.sql.read() as session:
        return trainings.describe(trainings.get(session, learner.id, training_id))


@router.delete("/{training_id}")
def cancel_training(_: Admin, service: Service, learner: TheLearner, training_id: Number) -> Training:
    with service.sql.write() as session:
        return trainings.cancel(session, learner.id, training_id)
