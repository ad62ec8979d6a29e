"""Reading photos from a request, into memory only and up to a limit."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import Any

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from ..errors import IlcocError
from ..photos import Item

MOST_BYTES = 32 << 20  # of one request
MOST_FILES = 1000


class _InMemory(MultiPartParser):
    spool_max_size = MOST_BYTES  # by default, a file over 1 MB is moved to the disk


async def uploaded(request: Request, frames: bool = False) -> tuple[list[Item], list[Item]]:
    """The photos and the negatives of a form, or the one photo that is the whole body."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        body = b"".join([chunk async for chunk in _limited(request)])
        return [Item("the upload", body, frames)] if body else [], []
    try:
        form = await _InMemory(request.headers, _limited(request), max_files=MOST_FILES).parse()
    except (MultiPartException, ValueError) as error:
        raise IlcocError(f"The form cannot be read. {getattr(error, 'message', error)}") from error
    photos: list[Item] = []
    negatives: list[Item] = []
    for name, part in form.multi_items():
        if not isinstance(part, UploadFile):
            raise IlcocError(f"The form's field {name!r} is not a file. Give options in the URL, as in ?class=cat.")
        item = Item(part.filename or "the upload", part.file.read(), frames)
        (negatives if name == "negatives" else photos).append(item)
    return photos, negatives


async def _limited(request: Request) -> AsyncGenerator[bytes]:
    too_large = HTTPException(413, f"A request may hold {MOST_BYTES >> 20} MB. Send fewer or smaller photos at a time.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MOST_BYTES:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise IlcocError("The upload was cut short.") from None


def described(*fields: str) -> dict[str, Any]:
    """What `uploaded` takes, for OpenAPI."""
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {name: {"type": "array", "items": file} for name in fields}}
    content = {"image/*": {"schema": file}, "multipart/form-data": {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}
