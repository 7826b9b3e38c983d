"""Route a patient with the OpenAI Agents SDK. Needs `clingate serve` and OPENAI_API_KEY."""

from pathlib import Path

from agents import Agent, Runner, set_tracing_disabled

from clingate import Gate
from clingate.integrations.openai_agents import GatedModel

CASE = Path(__file__).with_name("case.txt").read_text()

set_tracing_disabled(True)  # or the SDK uploads the conversation, even when the gate answers

agent = Agent(
    name="Router",
    instructions="Name the specialty that should see this patient.",
    model=GatedModel(Gate(), "gpt-4.1", ask="specialty"),
)

print(Runner.run_sync(agent, CASE).final_output)
