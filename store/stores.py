"""The two stores, opened from the settings."""

from dataclasses import dataclass

import redis.asyncio
import redis.asyncio.retry
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ..contract.errors import InvalidInput
from .database import Database
from .settings import Settings

REDIS_TIMEOUT = 3


@dataclass(frozen=True, eq=False)
class Stores:
    sql: Database
    redis: Redis
    settings: Settings

    @classmethod
    def open(cls, settings: Settings) -> "Stores":
        return cls(Database(settings.database), connect_redis(redis_url(settings)), settings)


def redis_url(settings: Settings) -> str:
    if not (settings.redis_url or "").startswith(("redis://", "rediss://", "unix://")):
        raise InvalidInput(
            "Set OWLSTREAM_REDIS_URL to redis://HOST:PORT/0, or run `owlstream serve`, which starts Redis."
        )
    return str(settings.redis_url)


def connect_redis(url: str) -> Redis:
    # A camera is waiting, and the library's own retries can take a minute.
    return Redis.from_url(
        url, socket_timeout=REDIS_TIMEOUT, socket_connect_timeout=REDIS_TIMEOUT, retry=Retry(NoBackoff(), 0)
    )


def connect_async_redis(url: str, connections: int) -> redis.asyncio.Redis:
    return redis.asyncio.Redis.from_url(
        url,
        max_connections=connections,
        socket_timeout=REDIS_TIMEOUT,
        socket_connect_timeout=REDIS_TIMEOUT,
        retry=redis.asyncio.retry.Retry(NoBackoff(), 1),  # once, for a connection that a restart has closed
    )


def redis_prefix(learner_id: str) -> str:
    return f"owlstream:learner:{learner_id}:"
