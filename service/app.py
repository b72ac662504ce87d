"""Puts the API together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from ..contract.learners import DEFAULT_LEARNER, learner_path
from ..store.stores import Stores
from .door import Door
from .problems import answer_with_problems
from .routes import (
    classes,
    console,
    examples,
    frames,
    health,
    keys,
    learners,
    oracle,
    pool,
    quality,
    sources,
    trainings,
    versions,
)
from .runtime import Runtime


def create_app(stores: Stores) -> FastAPI:
    """The database must be migrated and hold the default learner."""
    runtime = Runtime(stores)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await runtime.learners.fresh(DEFAULT_LEARNER)
        yield

    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="owlstream", version=version("owlstream"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.runtime = runtime
    app.add_middleware(Door, runtime=runtime)
    answer_with_problems(app)
    for routes in (health, keys, learners, console):
        app.include_router(routes.router)
    for routes in (frames, pool, sources, oracle, examples, classes, quality, trainings, versions):
        app.include_router(routes.router, prefix=learner_path("{learner}"))
    return app
