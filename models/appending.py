"""Keeps the work on a large tensor's old rows, so that a label costs the same however many came before."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

LEAST_SPARE_ROWS = 256
_BUFFER_WITH_ROOM_AFTER = WeakIdKeyDictionary()


def appended(rows: Tensor, more: Tensor) -> Tensor:
    """As `torch.cat`, for tensors that nobody writes to. Only the first to extend `rows` gets the room behind it."""
    if not len(more):
        return rows
    total, buffer = len(rows) + len(more), _BUFFER_WITH_ROOM_AFTER.pop(rows, None)
    if buffer is None or len(buffer) < total:
        buffer = rows.new_empty(total + max(total // 8, LEAST_SPARE_ROWS), *rows.shape[1:])
        buffer[: len(rows)] = rows
    buffer[len(rows) : total] = more
    _BUFFER_WITH_ROOM_AFTER[both := buffer[:total]] = buffer
    return both


class RowProducts:
    """`rows @ matrix`, worked out only for those rows that differ from the last call's. Nobody may write to them."""

    def __init__(self, matrix: Tensor) -> None:
        self._matrix = matrix
        self._last = matrix.T[:0], matrix.new_empty(0, matrix.shape[1])

    def __call__(self, rows: Tensor) -> Tensor:
        before, known = (each[: len(rows)] for each in self._last)
        changed = torch.ones(len(rows), dtype=torch.bool)
        changed[: len(before)] = torch.from_numpy((rows[: len(before)].numpy() != before.numpy()).any(1))
        products = torch.cat([known, known.new_empty(len(rows) - len(known), known.shape[1])])
        products[changed] = rows[changed] @ self._matrix
        self._last = rows, products
        return products
