"""Copies an OpenAI or Anthropic client, with its subclass and what other libraries put on it."""

import copy
import functools
import inspect
import os
import weakref
from collections.abc import Callable
from typing import Any

from clingate._errors import InvalidRequestError

_SDKS = ("openai", "anthropic")
_REBUILT = ("with_raw_response", "with_streaming_response")
# Marks a request that a patch is taking to the original client. It is removed before sending.
_MARK = "X-Clingate-Wrapper"
_MARKED: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()


def sdk_of(client: Any) -> str | None:
    """The SDK that this is a client of, if any. Imports neither."""
    bases = (base.__module__ for base in type(client).__mro__ if base.__name__ == "BaseClient")
    sdk = next(bases, "").partition(".")[0]
    return sdk if sdk in _SDKS else None


def twin_of(client: Any, kind: type) -> Any:
    """An instance of `kind` with the client's settings and connections."""
    # The SDK's own class does the copying, since a subclass's __init__ may take other arguments.
    stock = next(base for base in type(client).__mro__ if _is_stock(base))
    twin = recast(client, stock).copy()
    twin.__class__ = kind
    for name, value in list(vars(client).items()):
        if name in _REBUILT or isinstance(value, _Detour):
            continue
        if name in vars(twin):
            # The copy may have filled a gap from the environment. Its callables are bound to it.
            if not callable(value):
                vars(twin)[name] = dict(value) if type(value) is dict else value
        elif _is_resource(value, client):
            vars(twin)[name] = _moved(value, client, twin)
        elif name in ("request", "post") or _is_stock_resource(stock, name):
            raise InvalidRequestError(
                f"The client's `{name}` has been replaced, so its calls would miss the gate. "
                "Wrap the client first, and then let the other library patch the result."
            )
        else:
            vars(twin)[name] = _rebound(value, client, twin)
    return twin


def recast(client: Any, kind: type) -> Any:
    """The client's present attributes, in an instance of another class."""
    other: Any = object.__new__(kind)
    vars(other).update(vars(client))
    return other


def redirected(patch: Callable[..., Any], client: Any, twin: Any) -> Callable[..., Any]:
    """A patch holds the original client's method. This brings its request back to the twin."""
    mark = os.urandom(8).hex()
    _MARKED[mark] = twin
    vars(client).setdefault("request", _Detour(client))

    @functools.wraps(patch)
    def call(*args: Any, **kwargs: Any) -> Any:
        # In the request itself, because a patch may send it later, or from another thread.
        headers = {_MARK: mark, **(kwargs.get("extra_headers") or {})}
        return patch(*args, **kwargs | {"extra_headers": headers})

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    result = functools.wraps(patch)(acall) if inspect.iscoroutinefunction(patch) else call
    vars(result)["_twin"] = twin  # keeps it alive
    return result


class _Detour:
    """The original client's `request`. A request without the mark goes on as before."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __call__(self, cast_to: Any, options: Any, **how: Any) -> Any:
        client = self._client
        if _MARK in (options.headers or ()):
            options = copy.copy(options)
            options.headers = dict(options.headers)
            client = _MARKED[options.headers.pop(_MARK)]
        return type(client).request(client, cast_to, options, **how)


def _moved(resource: Any, client: Any, twin: Any) -> Any:
    moved = copy.copy(resource)
    for name, value in list(vars(resource).items()):
        if name in _REBUILT:
            del vars(moved)[name]
        elif _is_resource(value, client):
            vars(moved)[name] = _moved(value, client, twin)
        elif callable(value) and _sends(getattr(type(resource), name, None)):
            vars(moved)[name] = redirected(value, client, twin)
        else:
            vars(moved)[name] = _rebound(value, client, twin)
    return moved


def _rebound(value: Any, client: Any, twin: Any) -> Any:
    if inspect.ismethod(value) and value.__self__ is client:
        return getattr(twin, value.__name__)
    return twin if value is client else value


def _is_stock(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _SDKS and "_gated" not in vars(kind)


def _is_stock_resource(stock: type, name: str) -> bool:
    return name[0] != "_" and isinstance(getattr(stock, name, None), functools.cached_property)


def _is_resource(value: Any, client: Any) -> bool:
    return getattr(value, "__dict__", {}).get("_client") is client


def _sends(method: Any) -> bool:
    return inspect.isfunction(method) and "extra_headers" in inspect.signature(method).parameters
