"""Reads the copy of an LLM's reply, for a record."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Sequence

import brotli

from clingate._wrap.apis.form import Json, gathered
from clingate._wrap.call import UnsupportedError
from clingate_tools.proxy.upstream import Relayed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    "identity": bytes,
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
    "br": brotli.decompress,
    "zstd": zstd.decompress,
}
_DATA = re.compile(rb"^data: ?([^\r\n]+)", re.MULTILINE)
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_TOKENS = {
    "input": (
        *("prompt_tokens", "input_tokens"),
        *("cache_creation_input_tokens", "cache_read_input_tokens"),
    ),
    "output": ("completion_tokens", "output_tokens"),
}


def payloads_of(relayed: Relayed) -> list[Json]:
    """The response, or its events. Raises UnsupportedError if it did not all arrive."""
    headers = relayed.response.headers
    try:
        decode = _DECODERS[headers.get("Content-Encoding", "identity").lower()]
        content = decode(b"".join(relayed.chunks))
        if not headers.get("Content-Type", "").startswith("text/event-stream"):
            return [json.loads(content)]
        lines = _DATA.findall(content)
        events = [json.loads(line) for line in lines if line != b"[DONE]"]
    except (KeyError, ValueError, EOFError, OSError, zlib.error, brotli.error, zstd.ZstdError):
        raise UnsupportedError from None
    ended = b"[DONE]" in lines or any(event.get("type") in _LAST_EVENTS for event in events)
    if not ended or any(event.get("error") for event in events):
        raise UnsupportedError
    return events


def tokens_in(payloads: Sequence[Json]) -> dict[str, int] | None:
    """A stream gives running totals, and a chat completion's gives none unless it was asked to."""
    holders = [*payloads, *gathered(payloads, "response"), *gathered(payloads, "message")]
    if not (usages := gathered(holders, "usage")):
        return None
    return {
        side: sum(max(gathered(usages, name), default=0) for name in names)
        for side, names in _TOKENS.items()
    }
