"""Route a patient with the OpenAI client. Needs `clingate serve` and OPENAI_API_KEY."""

from pathlib import Path

from openai import OpenAI

from clingate import Gate, last_decision

CASE = Path(__file__).with_name("case.txt").read_text()

client = Gate().wrap(OpenAI(), ask="specialty")

reply = client.chat.completions.create(
    model="gpt-4.1",
    messages=[
        {"role": "system", "content": "Name the specialty that should see this patient."},
        {"role": "user", "content": CASE},
    ],
)
print(reply.choices[0].message.content)
print(f"Answered by {reply.model}: {last_decision().reason.name}")
