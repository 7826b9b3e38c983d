"""An agent in the shape of MediQ (Li et al., 2024), run with and without the gate.

At each turn it makes one call to ask whether it knows enough, and another to ask or to diagnose.
One more call routes the patient. An LLM also plays the patient, and those calls are not counted.

Needs the `server` extra, the `openai` package and OPENAI_API_KEY. For another server, set
OPENAI_BASE_URL, and give the model's name as the argument.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from openai import OpenAI

from clingate import Gate, ask_missing

MODEL = sys.argv[1] if len(sys.argv) > 1 else "gpt-4.1"
CASES = json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))
MAX_TURNS = 10
PROMPTS = {
    "enough?": "Do you know enough to diagnose this patient with confidence? Reply YES or NO.",
    "ask": "You are taking a history. Ask the patient one short question.",
    "diagnose": "Name the most likely diagnosis, and nothing else.",
    "route": "Name the specialty that should see this patient, and nothing else.",
    "patient": "You are the patient. Answer the question in one sentence, from the facts alone.",
}
client = OpenAI()


def llm(task, data):
    messages = [
        {"role": "system", "content": PROMPTS[task]},
        {"role": "user", "content": json.dumps(data)},
    ]
    reply = client.chat.completions.create(model=MODEL, messages=messages)
    return reply.choices[0].message.content.strip()


def consult(case, calls, gate=None):
    def expert(task, chat):
        calls[task] += 1
        return llm(task, chat)

    def next_question(chat):
        return None if expert("enough?", chat).upper().startswith("YES") else expert("ask", chat)

    if gate:  # while the gate holds, it asks about what is missing, and neither call is made
        next_question = gate.wrap(next_question, ask="sufficient", on_insufficient=ask_missing)

    chat, specialty = [{"role": "user", "content": case["opening"]}], None
    for _ in range(MAX_TURNS):
        if gate and not specialty and (routed := gate.decide(chat, "specialty")).act:
            specialty = routed.answers["specialty"].choice
        if not (question := next_question(chat)):
            break
        answer = llm("patient", {"facts": case["facts"], "question": question})
        chat += [{"role": "assistant", "content": question}, {"role": "user", "content": answer}]
    return specialty or expert("route", chat), expert("diagnose", chat)


with Gate.in_process(timeout=10) as local:
    for title, gate in (("Without the gate", None), ("With the gate", local)):
        calls = Counter(dict.fromkeys(["enough?", "ask", "route", "diagnose"], 0))
        for case in CASES:
            specialty, diagnosis = consult(case, calls, gate)
            print(f"  {case['opening']} -> {specialty}: {diagnosis}")
        each = ", ".join(f"{count} {task}" for task, count in calls.items())
        print(f"{title}: {calls.total()} calls ({each})\n")
