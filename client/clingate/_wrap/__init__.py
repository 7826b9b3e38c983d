"""Puts the gate in front of an LLM. A call enters at `function` or `sdk`, and `policy` runs it."""
