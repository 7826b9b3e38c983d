"""Route a patient with a LangChain agent. Needs `clingate serve`, langchain-openai and a key."""

from pathlib import Path

from langchain.agents import create_agent

from clingate import Gate
from clingate.integrations.langchain import GateMiddleware

CASE = Path(__file__).with_name("case.txt").read_text()

agent = create_agent(
    "openai:gpt-4.1",
    system_prompt="Name the specialty that should see this patient.",
    middleware=[GateMiddleware(Gate(), ask="specialty")],
)

result = agent.invoke({"messages": [{"role": "user", "content": CASE}]})
print(result["messages"][-1].text)
