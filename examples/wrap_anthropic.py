"""Route a patient with the Anthropic client. Needs `clingate serve` and ANTHROPIC_API_KEY."""

from pathlib import Path

from anthropic import Anthropic

from clingate import Gate

CASE = Path(__file__).with_name("case.txt").read_text()

client = Gate().wrap(Anthropic(), ask="specialty")

with client.messages.stream(
    model="claude-sonnet-4-6",
    max_tokens=20,
    system="Name the specialty that should see this patient.",
    messages=[{"role": "user", "content": CASE}],
) as stream:
    print("".join(stream.text_stream))
