"""Route a patient with a Pydantic AI agent. Needs `clingate serve` and OPENAI_API_KEY."""

from pathlib import Path

from pydantic_ai import Agent

from clingate import Gate
from clingate.integrations.pydantic_ai import GateCapability

CASE = Path(__file__).with_name("case.txt").read_text()

agent = Agent(
    "openai:gpt-4.1",
    instructions="Name the specialty that should see this patient.",
    capabilities=[GateCapability(Gate(), ask="specialty")],
)

print(agent.run_sync(CASE).output)
