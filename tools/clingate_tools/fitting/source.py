"""Takes `fit` from what it read to examples, whoever makes the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from clingate_server.encoder.encoder import Encoder
from clingate_server.question import Definition, Question
from clingate_tools.evaluation import labelled, recorded
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.fitting import log as logs
from clingate_tools.fitting.examples import Examples, Wording, by_case, defined, from_rows
from clingate_tools.fitting.pipeline import MIN_CASES
from clingate_tools.transcripts import Calls, Entry, topics
from clingate_tools.transcripts.calls import period


@dataclass
class Source:
    found: Calls | list[Entry] = field(repr=False)
    encoder: Encoder
    name: str
    # The question, if it is only to be certified again.
    served: Question | None
    wording: Wording
    text_column: str
    label_column: str
    # Which of a log's questions.
    pick: str | None
    _notes: list[str] = field(default_factory=list)

    def examples(self, *, on_outcomes: bool, chose_prompts: bool) -> Examples:
        """Under the labels that came with the cases."""
        if isinstance(self.found, list):
            rows = self._rows(
                self.found, self.served.options if self.served else self.wording.levels
            )
            examples = from_rows(rows, self.encoder, self.name, self.served, self.wording)
            return replace(examples, notes=self._notes)
        log = topics.picked(self.found, self.pick)
        if any(self.wording) and (self.wording.takes_subject or not log.calls[0].is_exported):
            raise ValueError(
                "A log defines its question: give no --takes-subject, --levels or --instructions."
            )
        log = log.noting(log.mixture())
        log = log if on_outcomes else log.on_latest_prompt(chosen=chose_prompts)
        return logs.examples_of(
            log, self.encoder, self.name, self.served, self.wording, on_outcomes=on_outcomes
        )

    def unlabelled(self) -> tuple[list[Labelled], Definition]:
        """The cases for an LLM to label, and what to ask it. Raises before it costs anything."""
        meanings = self.wording.meanings
        fixed = self.served.options if self.served else self.wording.levels
        if fixed and not all(map(labelled.Spelling(fixed).of, meanings)):
            raise ValueError(f"Each --option must be one of: {', '.join(fixed)}.")
        question = self._question()
        spelled = labelled.Spelling(question.options)
        if isinstance(self.found, list):
            rows = self._rows(self.found, None)
        else:
            # New labels make the calls of an earlier question as good as any.
            log = replace(topics.picked(self.found, self.pick), outdated=frozenset())
            rows, self.found = recorded.rows_of(log, self.encoder, (), question.takes_subject)
            rows = [replace(row, label="") for row in rows]
            self._notes += self.found.noting(self.found.mixture()).notes
        runs = from_rows(rows, self.encoder, self.name, question).runs
        if (count := len(by_case([run for run in runs if run.unbiased]))) < MIN_CASES:
            raise ValueError(
                f"Only {count} cases could certify, and {MIN_CASES} are needed to start, so the "
                "LLM was not asked. Collect about 200 more."
            )
        options = dict.fromkeys(question.options, "")
        options |= {spelled.of(name): meaning for name, meaning in meanings.items()}
        return rows, Definition(question.type, question.description, options)

    def labelled_by(self, llm: str, rows: Sequence[Labelled], notes: Sequence[str]) -> Examples:
        return replace(
            from_rows(rows, self.encoder, self.name, self._question()),
            llms=[llm],
            period=None if isinstance(self.found, list) else period(self.found.calls),
            labelled_by=f"the LLM {llm}",
            notes=[*self._notes, *notes],
        )

    def _question(self) -> Question:
        return self.served or defined(self.name, [*self.wording.meanings], self.wording)

    def _rows(self, entries: list[Entry], options: Sequence[str] | None) -> list[Labelled]:
        empty: list[int] = []
        rows = labelled.rows_of(
            entries,
            self.encoder,
            options,
            (self.served or self.wording).takes_subject,
            text_column=self.text_column,
            label_column=self.label_column,
            empty=empty,
        )
        if empty:
            skipped = f"Rows with no text, which were skipped: {len(empty):,}"
            self._notes.append(f"{skipped}, from row {empty[0]}.")
        return rows
