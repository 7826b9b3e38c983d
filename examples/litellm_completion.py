"""Route a patient with LiteLLM. Needs `clingate serve` and OPENAI_API_KEY."""

import os
from pathlib import Path

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing it downloads prices

import litellm

from clingate import Gate
from clingate.integrations.litellm import gated

CASE = Path(__file__).with_name("case.txt").read_text()

completion = gated(Gate(), litellm.completion, ask="specialty")

reply = completion(
    model="openai/gpt-4.1",
    messages=[
        {"role": "system", "content": "Name the specialty that should see this patient."},
        {"role": "user", "content": CASE},
    ],
)
print(reply.choices[0].message.content)
