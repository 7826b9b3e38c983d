"""Reads a request's JSON within bounds of time and size."""

import asyncio
import gzip
import io
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import jiter
from starlette.exceptions import HTTPException
from starlette.requests import Request

from clingate_server.engine.errors import Invalid

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECODERS: dict[str, Callable[[io.BytesIO], Any]] = {
    "identity": lambda raw: raw,
    "gzip": gzip.open,
    "zstd": zstd.open,
}
_UPLOAD_SECONDS = 20


def coding_of(request: Request) -> str:
    # A web page may post a form or plain text to any address, but needs leave to post JSON.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != (
        "application/json"
    ):
        raise HTTPException(415, "Send Content-Type: application/json. The gate reads text only.")
    coding = request.headers.get("content-encoding", "").lower() or "identity"
    if coding not in _DECODERS:
        raise HTTPException(415, "That Content-Encoding is not known. Use zstd, gzip or none.")
    return coding


async def receive(request: Request, limit: int) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), limit)
    except TimeoutError:
        message = f"The body did not arrive within {_UPLOAD_SECONDS} s. Send it again."
        raise HTTPException(408, message, {"connection": "close"}) from None
    return bytes(body)


def parse(body: bytes, coding: str, limit: int) -> Any:
    try:
        # Decompression stops at the limit, however much more there is.
        body = _DECODERS[coding](io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise HTTPException(400, f"The body is not whole {coding} data. Send it again.") from None
    _check_size(len(body), limit)
    try:
        body = body.removeprefix(BOM_UTF8)
        return jiter.from_json(body, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        # The rest of the parser's message may quote the body.
        place = str(error).rpartition(" at line ")[2]
        raise Invalid(
            f"The body is not valid JSON at line {place}. It must be UTF-8 with no lone surrogate, "
            "NaN, repeated key or nesting past 200 levels."
        ) from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(
            413,
            f"The request has more than {limit:,} bytes. "
            "Send less at a time, or raise --max-request-bytes.",
        )
