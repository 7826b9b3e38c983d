"""The OpenAI and Anthropic APIs. `chat`, `responses` and `messages` are each a `form.Dialect`."""
