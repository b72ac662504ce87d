"""How full each store is. Either call raises if its store is down."""

import shutil
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from ..contract.overview import StoreHealth
from .stores import Stores


def of_sql(stores: Stores) -> StoreHealth:
    if stores.sql.is_sqlite:
        file = Path(str(stores.sql.engine.url.database))
        return StoreHealth(up=True, used_bytes=file.stat().st_size, free_bytes=shutil.disk_usage(file).free)
    with stores.sql.read() as session:
        return StoreHealth(up=True, used_bytes=session.scalar(select(func.pg_database_size(func.current_database()))))


def of_redis(stores: Stores) -> StoreHealth:
    memory: Any = stores.redis.info("memory")
    used, limit = memory["used_memory"], memory.get("maxmemory")
    return StoreHealth(up=True, used_bytes=used, free_bytes=max(limit - used, 0) if limit else None)
