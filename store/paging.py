"""Cursors. Each names the last item given, so that a list which changes meanwhile skips and repeats nothing."""

import base64
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from ..contract.errors import InvalidInput
from ..contract.values import Number

Item = TypeVar("Item")
_ROW_ID: TypeAdapter[int] = TypeAdapter(Number)
_RANK = TypeAdapter(tuple[float, str])


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    cursor: str | None = None

    def of_rows(
        self, session: Session, rows: Select[Item], order: InstrumentedAttribute[int], newest_first: bool = False
    ) -> tuple[Sequence[Item], str | None]:
        if self.cursor:
            last = self._position(_ROW_ID)
            rows = rows.where(order < last if newest_first else order > last)
        found = session.scalars(rows.order_by(order.desc() if newest_first else order).limit(self.limit + 1)).all()
        return self._cut(found, lambda row: getattr(row, order.key), _ROW_ID)

    def of_items(
        self, items: Iterable[Item], rank: Callable[[Item], tuple[float, str]]
    ) -> tuple[Sequence[Item], str | None]:
        """Lowest rank first. No two items may have the same."""
        if self.cursor:
            last = self._position(_RANK)
            items = (item for item in items if rank(item) > last)
        return self._cut(sorted(items, key=rank), rank, _RANK)

    def _position(self, kind: TypeAdapter[Any]) -> Any:
        try:
            return kind.validate_json(base64.urlsafe_b64decode(f"{self.cursor}=="))
        except ValueError as error:
            raise InvalidInput("Give `cursor` exactly as the last page's `next` had it.") from error

    def _cut(
        self, items: Sequence[Item], position: Callable[[Item], Any], kind: TypeAdapter[Any]
    ) -> tuple[Sequence[Item], str | None]:
        if len(items) <= self.limit:
            return items, None
        cursor = base64.urlsafe_b64encode(kind.dump_json(position(items[self.limit - 1])))
        return items[: self.limit], cursor.decode().rstrip("=")
