"""What becomes of a call that the LLM answered: a line in the log, and an audit's count."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from clingate._decision import Decision
from clingate._errors import InvalidRequestError
from clingate._questions import Ask
from clingate._recording import log_file
from clingate._recording.cases import Cases
from clingate._recording.contents import Redact, RedactionError, redacted, state_fields
from clingate._recording.labels import Options, as_text, bare, folded
from clingate._recording.watch import watch_of
from clingate._rpc.request import build
from clingate._rpc.transport import Transport
from clingate.v1 import gate_pb2 as pb

Skip: TypeAlias = Literal[
    "unreadable", "stream", "no_label", "not_an_option", "failed", "path_failed", "queue_full"
]

_ADVICE: dict[Skip, str] = {
    "unreadable": "The gate cannot read its state, or the state is too large.",
    "stream": "Its stream was not read to the end, or is of a kind that cannot be watched.",
    "no_label": "The reply is not text that names one option. Pass label= to read it.",
    "not_an_option": "label= returned something that is not one of the question's options.",
    "path_failed": "The fast path or the draft failed, or its event loop ended first.",
    "queue_full": "Too many are waiting. The disk, label= or the fast path is too slow.",
}
_STRAY = (
    "The LLM's answer is not one of the question's options, so it counts against the gate. Add an "
    "option for such answers. Pass label= if the reply was misread."
)
_LONGEST_STRAY = 80


class SkipError(Exception):
    """`advice` is logged, so it holds no patient text. If it is empty, nothing is logged."""

    def __init__(self, why: Skip, advice: str | None = None) -> None:
        self.why = why
        self.advice = _ADVICE[why] if advice is None else advice


@dataclass(frozen=True, slots=True, repr=False)
class CheapReply:
    """A fast path's reply, or a draft."""

    said: Any  # what `label=` gets
    subject: str | None = None
    numbers: Mapping[str, float] | None = None
    adoptable: Any = None


@dataclass(slots=True, repr=False)
class Entry:
    """One call, as it was before the LLM ran."""

    time: float
    sampling: str
    state: pb.State
    case: str = ""
    source: Mapping[str, str] = field(default_factory=dict)
    decision: Decision = field(init=False)
    # Whether this is a certified act that went to the LLM to be checked.
    audited: bool = False


class Recorder:
    def __init__(
        self,
        key: str,
        ask: Ask,
        transport: Transport,
        *,
        file: str | os.PathLike[str] | None,
        path: Literal["answer", "fast", "draft"],
        label: Callable[[Any], object] | None,
        labels: Mapping[str, Any] | None,
        answer_in: Callable[[Any], Any],
        redact: Redact | None,
    ) -> None:
        self.file = None if file is None else log_file.located(file)
        self.path = path
        self.cases = Cases()
        self._key = key
        [self._ask] = build("", {key: ask}, None).asks
        self._question = _question(self._ask)
        if self.path != "answer" and self._question.get("type", "noul") != "noul":
            raise InvalidRequestError(
                f"With {self.path}=, the gate learns whether that reply will do. Ask a Noul."
            )
        self._label, self._labels, self._redact = label, labels, redact
        self._answer_in = answer_in
        self._options = Options(self._question.get("options", ()), self._labels)
        self._transport, self.telemetry = transport, transport.telemetry
        self._watch = watch_of(transport)
        self._warned: set[str] = set()

    def label_of(self, said: Any, decision: Decision) -> str:
        """Raises SkipError if the reply has no label. It need not be an option."""
        options = self._options_in(decision) if self.path == "answer" else None
        if self._label is None:
            said = self._answer_in(said) if self.path == "answer" else said
            if options and options.absent_from(said):
                return self._stray(said)
            label = options.named_in(said) if options else bare(as_text(said) or "")
            if not label:
                raise SkipError("no_label")
            return label
        try:
            given = self._label(said)
        except Exception as error:
            raise SkipError("failed", f"label= raised {type(error).__name__}.") from None
        if given is None:
            raise SkipError("no_label", "")
        label = as_text(given)
        if not label:
            raise SkipError("not_an_option")
        return (options.exactly(label) or self._stray(label)) if options else label

    def keep(self, entry: Entry, label: str, cheap: CheapReply | None) -> None:
        ours = self._cheap_label(cheap, label, entry.decision) if cheap else None
        if entry.audited:
            answer = entry.decision.answers[self._key]
            agreed = label == (answer.choice if ours is None else ours)
            self.telemetry.count_audit(answer.question, entry.decision.max_error, agreed)
            # A shadow may be trying another prompt, and must not stop the wrapper that is live.
            if entry.sampling != "shadow":
                llm, case = entry.source.get("llm", ""), entry.case
                self._watch.add(self._transport, entry.decision, self._key, llm, case, agreed)
        if self.file is not None:
            fields = self._fields(entry, label, ours, cheap or CheapReply(None))
            try:
                log_file.append(self.file, "call", entry.decision.id, entry.time, fields)
            except OSError as error:
                raise SkipError("failed", f"Cannot write {self.file}: {error.strerror}.") from None
            self.telemetry.records.add(1, {"clingate.result": "written"})

    def skip(self, error: BaseException) -> None:
        if isinstance(error, RedactionError):
            error = SkipError("failed", str(error))
        elif not isinstance(error, SkipError):
            error = SkipError("failed", f"Reading it raised {type(error).__name__}.")
        self.telemetry.records.add(1, {"clingate.result": error.why})
        if error.advice:
            self._warn(f"A call was not {'recorded' if self.file else 'audited'}. {error.advice}")

    def _stray(self, answer: Any) -> str:
        """The gate could only have given another answer. Skipping the call would hide that."""
        self._warn(_STRAY)
        text = as_text(answer) or ""
        return text if len(text) <= _LONGEST_STRAY else ""

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logging.getLogger("clingate").warning(message)

    def _options_in(self, decision: Decision) -> Options | None:
        """A named question's options are the gate's to tell, and are kept for when it is down."""
        answer = decision.answers.get(self._key)
        if answer and self._ask.question and tuple(answer.probabilities) != self._options.names:
            self._options = Options(answer.probabilities, self._labels)
        return self._options if len(self._options.names) > 1 else None

    def _cheap_label(self, cheap: CheapReply, label: str, decision: Decision) -> str:
        try:
            ours = self.label_of(cheap.said, decision)
        except SkipError:
            # Live, the caller would get this reply. Leaving it out would flatter the cheap path.
            return ""
        return label if self._label is None and folded(ours) == folded(label) else ours

    def _fields(
        self, entry: Entry, label: str, ours: str | None, cheap: CheapReply
    ) -> dict[str, Any]:
        decision, gate = entry.decision, None
        if answer := decision.answers.get(self._key):
            gate = {"act": decision.act, "choice": answer.choice}
            gate |= {"max_error": decision.max_error, "bundle": decision.bundle_hash}
        subject = cheap.subject or self._ask.subject
        unlisted = self.path == "answer" and label not in self._options.names
        if unlisted or self.path != "answer":  # it may be a whole reply
            agreed, label = label == ours, redacted(label, self._redact)
            ours = ours and redacted(ours, self._redact)
            if ours == label and not agreed:
                ours = ""
        fields = {
            **entry.source,
            "case": entry.case,
            "sampling": entry.sampling,
            "question": self._question,
            "state": state_fields(entry.state, self._redact),
            "path": self.path,
            "label": label,
            "unlisted": (unlisted and len(self._options.names) > 1) or None,
            "cheap": ours,
            "subject": redacted(subject, self._redact) if subject else None,
            "numbers": {**self._ask.numbers, **(cheap.numbers or {})} or None,
            "gate": gate,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _question(ask: pb.Ask) -> dict[str, Any]:
    if ask.question:
        return {"name": ask.question}
    return {
        "type": pb.QuestionType.Name(ask.ad_hoc.type).removeprefix("QUESTION_TYPE_").lower(),
        "instructions": ask.ad_hoc.instructions,
        "options": {option.name: option.description for option in ask.ad_hoc.options},
    }
