"""Route a patient in a LangGraph graph. Needs `clingate serve`, langchain-openai and a key."""

from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from clingate import Gate
from clingate.integrations.langgraph import gate_edge

CASE = Path(__file__).with_name("case.txt").read_text()


def womens_clinic(state):
    return {"messages": [("assistant", "Booked into Obstetrics and gynecology.")]}


def ask_llm(state):
    prompt = [("system", "Name the specialty that should see this patient."), *state["messages"]]
    return {"messages": [ChatOpenAI(model="gpt-4.1").invoke(prompt)]}


clinics = {"Obstetrics and gynecology": "womens_clinic"}
graph = StateGraph(MessagesState).add_node(womens_clinic).add_node(ask_llm)
graph.add_conditional_edges(
    START, gate_edge(Gate(), ask="specialty", labels=clinics, escalate="ask_llm")
)

result = graph.compile().invoke({"messages": [("user", CASE)]})
print(result["messages"][-1].text)
