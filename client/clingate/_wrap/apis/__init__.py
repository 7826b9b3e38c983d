"""The OpenAI and Anthropic APIs. `chat`, `responses` and `messages` are each a `form.Dialect`."""

from clingate._wrap.apis import chat, messages, responses
from clingate._wrap.apis.form import Dialect

# By how the path of a request ends.
DIALECTS: dict[str, Dialect] = {
    "/chat/completions": chat,
    "/responses": responses,
    "/v1/messages": messages,
}
