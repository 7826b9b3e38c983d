"""Adapters for agent frameworks. Each takes `ask` and the options of `wrap`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f'This adapter needs: pip install "clingate[{extra}]"') from error
