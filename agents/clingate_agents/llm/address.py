"""What the SDK needs to know of the URL that a user gave."""

from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

from clingate_agents.llm.reply import LLMError

_AZURE_HOSTS = tuple(
    f".{service}.azure.{cloud}"
    for service in ("openai", "cognitiveservices", "services.ai")
    for cloud in ("com", "us", "cn")
)


class Address(NamedTuple):
    # It has no query, since the SDK would append its path to that.
    base_url: str
    query: dict[str, str]
    azure: bool


def address(url: str, model: str) -> Address:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not (valid and model):
        raise LLMError("The LLM needs a model, and a base URL that starts with http(s)://.")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    dated = "api-version" in query
    azure = dated or "/openai/deployments/" in path or f"{parts.hostname}".endswith(_AZURE_HOSTS)
    if azure and path in ("", "/openai"):
        path = f"/openai/deployments/{quote(model, safe='')}" if dated else "/openai/v1"
    return Address(parts._replace(path=path, query="", fragment="").geturl(), query, azure)
