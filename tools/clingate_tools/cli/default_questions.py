"""What `decide` and `replay` ask when no question is named."""

from clingate.v1 import gate_pb2 as pb

ALWAYS = ("specialty", "sufficient")
OF_A_MESSAGE = ("intent", "urgency")
SHOWN = "specialty and sufficient; of a single message, also intent and urgency"


def for_a_message(info: pb.InfoResponse) -> list[str]:
    served = {question.name for question in info.questions if not question.takes_subject}
    return [*ALWAYS, *(name for name in OF_A_MESSAGE if name in served)]
