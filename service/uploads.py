"""Reads the images in a request: one as the body, or many as multipart files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import Request
from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from ulid import ULID

from ..contract.errors import InvalidInput, TooLarge, describe_invalid
from ..contract.frames import FileDetails

_QUERY_ONLY = ("source", "learn", "label")
BINARY = {"type": "string", "format": "binary"}
_EACH_FILE = "Give it once for all files, or once for each file in order."
OPENAPI = {
    "parameters": [
        {
            "name": name,
            "in": "query",
            "description": _EACH_FILE,
            "schema": {"type": "array", "items": {"type": "string"}},
        }
        for name in FileDetails.model_fields
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": BINARY},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"files": {"type": "array", "items": BINARY}}}
            },
        },
    },
}


@dataclass(frozen=True)
class Upload:
    position: int
    name: str | None
    data: bytes
    given: dict[str, str]

    def details(self, only: str | None = None) -> FileDetails:
        try:
            return FileDetails.model_validate({only: self.given.get(only)} if only else self.given)
        except ValidationError as error:
            raise InvalidInput(describe_invalid(error.errors())) from error

    def frame_id(self, idempotency_key: str | None, *scope: str) -> str:
        """Under one key, the same picture gets the same id again. Another picture never does, so none is lost."""
        if not idempotency_key:
            return str(ULID())
        context = repr((idempotency_key, scope, self.position, self.given)).encode()
        return str(ULID.from_bytes(hashlib.sha256(context + self.data).digest()[:16]))


@dataclass(frozen=True)
class Uploads:
    files: list[Upload]
    is_batch: bool
    """In a batch, a bad file is reported in its place. Alone, it fails the request."""


def is_form(request: Request) -> bool:
    content_type = request.headers.get("content-type", "").lower()
    return content_type.startswith("multipart/form-data") and "boundary=" in content_type


async def read_uploads(request: Request, max_files: int) -> Uploads:
    if not is_form(request):
        return Uploads([Upload(0, None, await request.body(), _given(request, FormData(), 1)[0])], is_batch=False)
    form = await read_form(request, max_files)
    try:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if not files:
            raise InvalidInput("The form holds no file. Attach each with a file name, as in `curl -F file=@photo.jpg`.")
        given = _given(request, form, len(files))
        return Uploads(
            [Upload(at, _plain(file.filename), await file.read(), given[at]) for at, file in enumerate(files)], True
        )
    finally:
        await form.close()


class _WholeFormParser(MultiPartParser):
    """Starlette drops a last file that is cut short, without a word."""

    ended = False

    def on_end(self) -> None:
        self.ended = True


async def read_form(request: Request, max_files: int) -> FormData:
    parser = _WholeFormParser(request.headers, request.stream(), max_files=max_files, max_fields=4 * max_files)
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        if str(error).startswith("Too many files"):
            raise TooLarge(f"A request takes at most {max_files} files. Send them in smaller batches.") from error
        raise InvalidInput(f"The multipart body cannot be read ({error}). Send it again, whole.") from error
    if not parser.ended:
        await form.close()
        raise InvalidInput("The multipart body ends before its closing boundary. Send it again, whole.")
    return form


def _given(request: Request, form: FormData, count: int) -> list[dict[str, str]]:
    def in_form(name: str) -> Sequence[str]:
        return [value for value in form.getlist(name) if isinstance(value, str)]

    if misplaced := next((name for name in _QUERY_ONLY if in_form(name)), None):
        raise InvalidInput(f"Give `{misplaced}` in the URL's query, not as a form field.")
    given: list[dict[str, str]] = [{} for _ in range(count)]
    for name in FileDetails.model_fields:
        values = in_form(name) or request.query_params.getlist(name)
        if len(values) not in (0, 1, count):
            raise InvalidInput(f"`{name}` is given {len(values)} times for {count} files. {_EACH_FILE}")
        for position, details in enumerate(given):
            if values and (value := values[position % len(values)]):
                details[name] = value
    return given


def _plain(filename: str | None) -> str | None:
    return "".join(character for character in filename or "" if character.isprintable())[:255] or None
