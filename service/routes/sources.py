from fastapi import APIRouter

from ...contract.frames import Source, SourceChange
from ...contract.values import Name, Page
from ...store import sources
from ..access import Admin, Paged, Reader, Service, TheLearner

router = APIRouter(prefix="/sources", tags=["sources"])


@router.get("")
def list_sources(_: Reader, service: Service, learner: TheLearner, paging: Paged) -> Page[Source]:
    page, cursor = paging.of_items(sources.described(service.stores, learner).values(), lambda source: (0, source.name))
    return Page(items=list(page), next=cursor)


@router.patch("/{source:path}")
def change_source(_: Admin, service: Service, learner: TheLearner, source: Name, change: SourceChange) -> Source:
    with service.sql.write() as session:
        sources.change(session, learner.id, source, change)
    return sources.described(service.stores, learner)[source]


@router.delete("/{source:path}", status_code=204)
def delete_source(_: Admin, service: Service, learner: TheLearner, source: Name) -> None:
    """Drops its settings, counters and unlabelled frames. Its examples stay."""
    sources.remove(service.stores, learner, source)
