"""Every failure that a user can cause or must act on. The message says what to change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


class OwlstreamError(Exception):
    status = 500


class Unauthenticated(OwlstreamError):
    status = 401


class Forbidden(OwlstreamError):
    status = 403


class NotFound(OwlstreamError):
    status = 404


class TooSlow(OwlstreamError):
    status = 408


class Conflict(OwlstreamError):
    status = 409


class TooLarge(OwlstreamError):
    status = 413


class InvalidInput(OwlstreamError):
    status = 422


class Unavailable(OwlstreamError):
    """The same call may succeed later."""

    status = 503


@contextmanager
def naming_file_errors(action: str) -> Iterator[None]:
    """`action` is what the file cannot be, such as "read"."""
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{error.filename or 'The file'} cannot be {action}: {error.strerror}.") from error


def describe_invalid(errors: Sequence[Mapping[str, Any]], most: int = 5) -> str:
    """Pydantic's errors as one sentence each, without the values, which may be secret."""
    sentences = [
        f"`{'.'.join(str(part) for part in error['loc'])}`: {error['msg'].removeprefix('Value error, ')}."
        for error in errors[:most]
    ]
    return " ".join(sentences).encode(errors="replace").decode()
