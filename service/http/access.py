"""What routes ask for by annotation: who may call, and which learner is meant."""

from inspect import getdoc
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.routing import APIRoute
from fastapi.security.base import SecurityBase

from ...contract.errors import Forbidden, NotFound
from ...contract.learners import Role
from ...contract.values import LEARNER_NAME, Ref
from ...store.paging import Paging
from ...store.sql import learners
from ...store.sql.keys import Caller
from ...store.sql.learners import Learner
from ..runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    return request.app.state.runtime


class _Allowing(SecurityBase):
    """An admin is always allowed. `Authentication` has read the key, so `model` is only for the API's description."""

    model, scheme_name = HTTPBearer(), "HTTPBearer"

    def __init__(self, *roles: Role, whole_service: bool = False) -> None:
        self._roles, self._whole_service = (*roles, "admin"), whole_service

    async def __call__(self, request: Request) -> Caller:
        caller: Caller = request.state.caller
        if caller.role not in self._roles:
            raise Forbidden(f"A {caller.role} key cannot do this. Use a key with the role {' or '.join(self._roles)}.")
        wanted = request.path_params.get("learner", caller.learner)
        if caller.learner and (self._whole_service or wanted != caller.learner):
            raise Forbidden(f"This key opens only the learner {caller.learner!r}. Use one that is not limited to it.")
        return caller

    def description(self) -> str:
        unlimited = ", not limited to one learner" if self._whole_service else ""
        return f"Needs a key with the role {' or '.join(self._roles)}{unlimited}."


def with_roles_described(router: APIRouter) -> APIRouter:
    """Ends each route's description with who may call it."""
    for route in router.routes:
        if isinstance(route, APIRoute):
            for check in (dependency.call for dependency in route.dependant.dependencies):
                if isinstance(check, _Allowing):
                    route.description = f"{getdoc(route.endpoint) or ''}\n\n{check.description()}".strip()
    return router


async def _learner_name(learner: str) -> str:
    if not LEARNER_NAME.fullmatch(learner):
        raise NotFound("No learner can have this name. GET /v1/learners lists them.")
    return learner


def _learner(runtime: "Service", name: "LearnerName") -> Learner:
    return runtime.sql.run_read(learners.find, name)


async def _paging(limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: str | None = None) -> Paging:
    return Paging(limit, cursor)


Service = Annotated[Runtime, Depends(_runtime)]
LearnerName = Annotated[str, Depends(_learner_name)]
"""Needs no database, so that frames are answered without one."""
TheLearner = Annotated[Learner, Depends(_learner)]
Paged = Annotated[Paging, Depends(_paging)]
IdempotencyKey = Annotated[Ref | None, Header(alias="Idempotency-Key")]

Camera = Annotated[Caller, Depends(_Allowing("camera"))]
Labeler = Annotated[Caller, Depends(_Allowing("labeler"))]
Viewer = Annotated[Caller, Depends(_Allowing("viewer"))]
Reader = Annotated[Caller, Depends(_Allowing("labeler", "viewer"))]
Anyone = Annotated[Caller, Depends(_Allowing("camera", "labeler", "viewer"))]
Admin = Annotated[Caller, Depends(_Allowing())]
FullAdmin = Annotated[Caller, Depends(_Allowing(whole_service=True))]
