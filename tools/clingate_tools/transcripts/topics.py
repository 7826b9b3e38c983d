"""Sorts recorded calls by the question that they were about."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from clingate._recording.labels import folded
from clingate_server.question import Question
from clingate_tools.transcripts.calls import Call, Calls, order

Topics = dict[str, list[Call]]

_LISTED = 20


def picked(log: Calls, pick: str | None) -> Calls:
    """The calls about one question, and about its earlier forms. `pick` is as the error lists."""
    topics = _topics(log)
    names = [topic for topic in topics if pick in (None, topic)]
    names = names or [topic for topic in topics if topic.partition("/")[0] == pick]
    latest = max(map(topics.__getitem__, names), key=lambda its: len(_options(its)), default=[])
    earlier = {name for name, its in topics.items() if latest and _grew(its, latest)}
    if len(set(names) - earlier) != 1:
        raise ValueError(f"Pick one of the logs' questions with --question:{_listed(topics)}")
    older = [call for name in topics if name in earlier for call in topics[name]]
    merged = replace(
        log,
        calls=sorted([*older, *latest], key=order),
        outdated=log.outdated | {call.id for call in older},
    )
    return merged.noting(
        len(older)
        and f"Calls from before an option was added, which train but never certify: {len(older):,}."
    )


def about(log: Calls, *forms: Question) -> Calls:
    """The calls that a served question would answer, in any of its `forms`."""
    topics, name = _topics(log), forms[0].name
    prints = {question.fingerprint for question in forms}
    options = [{folded(option) for option in question.options} for question in forms]
    tests: tuple[Callable[[list[Call]], bool], ...] = (
        lambda calls: calls[0].question.name == name or calls[0].definition.fingerprint in prints,
        lambda calls: not calls[0].question.name and _options(calls) in options,
        lambda calls: len(topics) == 1,
    )
    for test in tests:
        if found := {id(call) for its in topics.values() if test(its) for call in its}:
            kept = log.only(lambda call: id(call) in found, "Calls about other questions")
            if len({call.path for call in kept.calls}) == 1:
                return kept
    raise ValueError(
        f"It is not clear which calls are about {name}. Give only their log, or choose with "
        f"--prompt. The logs hold:{_listed(topics)}\n{log.mixture()}".rstrip()
    )


def _topics(log: Calls) -> Topics:
    topics = defaultdict(list)
    for call in log.calls:
        name = call.question.name or call.definition.fingerprint[:8]
        name = "exported" if call.is_exported else name
        topics[name if call.path == "answer" else f"{name}/{call.path}"].append(call)
    return topics


def _listed(topics: Topics) -> str:
    largest = set(sorted(topics, key=lambda name: -len(topics[name]))[:_LISTED])
    shown = ((name, its) for name, its in topics.items() if name in largest)
    listed = "".join(f"\n  {name}: {len(its):,} calls, from {its[0].where}" for name, its in shown)
    return listed + f"\n  and {len(topics) - _LISTED:,} more" * (len(topics) > _LISTED)


def _options(calls: Sequence[Call]) -> set[str]:
    """A named question's options are known only by its labels."""
    names = calls[0].question.options or {call.label for call in calls if call.label}
    return set(map(folded, names))


def _grew(old: Sequence[Call], new: Sequence[Call]) -> bool:
    """Whether `new` asks what `old` did, with more options."""
    was, now = old[0], new[0]
    # Two names are two questions, and an export's replies could be anything.
    if (was.question.name and now.question.name) or was.is_exported or now.is_exported:
        return False
    return (
        was.path == now.path == "answer"
        and bool(was.subject) == bool(now.subject)
        and order(was) <= order(now)
        and len(options := _options(old)) > 1
        and options < _options(new)
    )
