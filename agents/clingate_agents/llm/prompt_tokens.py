"""What a server's count of a prompt's tokens says of whether it read them all.

Ollama drops the start of a prompt that is past its context, and answers as if it had not.
"""

import re

# Tokenizers split at spaces and at ASCII punctuation, bar the apostrophe, and after three digits.
_PIECE = re.compile(r"[^\s!-&(-@\[-`{-~]+|[0-9]{1,3}")
# A margin, for the few that join more.
_TOKENS_PER_PIECE = 0.9
# No context is this small. A server that does not count gives 0, or a placeholder.
_LEAST_COUNT = 32
# Ollama cuts to its context or to half of it, give or take the few tokens that it always keeps.
_CONTEXT_STEPS, _UNDER, _OVER = (1000, 1024), 1, 4
# Added to a prompt, it raises the count unless the prompt is being cut.
PADDING = " ." * 32


def too_few(counted: int, prompt: str) -> bool:
    pieces = sum(1 for _ in _PIECE.finditer(prompt))
    return _LEAST_COUNT <= counted < pieces * _TOKENS_PER_PIECE


def fills_a_context(counted: int) -> bool:
    """A prompt that lost only a little shows no other sign. A whole one may, by chance."""
    return counted >= _LEAST_COUNT and any(
        (counted + _UNDER) % step <= _UNDER + _OVER for step in _CONTEXT_STEPS
    )
