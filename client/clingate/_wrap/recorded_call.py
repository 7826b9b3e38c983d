"""Follows one call for the recorder. Nothing that goes wrong here reaches the caller."""

import functools
import os
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from clingate._decision import Decision, Reason
from clingate._recording import backlog
from clingate._recording.contents import source_of
from clingate._recording.recorder import CheapReply, Entry, Recorder, SkipError
from clingate._wrap import cheap_paths
from clingate._wrap.call import Call, UnsupportedError, is_stream
from clingate._wrap.options import Settings
from clingate._wrap.stream_copy import copied
from clingate.v1 import gate_pb2 as pb

# Not the shared generator, which the application may have seeded.
_COIN = random.SystemRandom()
# Lets a quick path finish even if the LLM was quicker and the event loop is about to end.
_GRACE_SECONDS = 0.05


class RecordedCall:
    def __init__(self, recorder: Recorder, settings: Settings, call: Call) -> None:
        self._recorder = recorder
        self._settings = settings
        self._call = self._aside = call
        share = settings.audit
        self.drawn = bool(share and _COIN.random() < share)
        drawn = "random" if self.drawn else "escalated"
        self._sampling = "shadow" if settings.shadow else drawn
        self._entry: Entry | None = None
        self._cheap: backlog.Pending | None = None
        self._problem: Exception | None = None
        self._failure: str | None = None

    def begin(self, state: pb.State) -> None:
        """Called before any of the user's models has had the arguments, and could change them."""
        recorder, call = self._recorder, self._call
        try:
            self._backlog = backlog.current()
            if self._backlog.full:
                raise SkipError("queue_full")
            if recorder.path != "answer" and self._sampling != "escalated":
                self._aside = call.aside()
            entry = Entry(time.time(), self._sampling, state)
            if recorder.file or self.drawn:
                entry.case = recorder.cases.of(
                    state, call.conversation(self._settings.conversation)
                )
                entry.source = source_of(call.named())
            self._entry = entry
        except Exception as error:
            self._problem = error

    def identified(self, decision: Decision) -> Decision:
        """An outcome is attached by id, so a recorded call has one even if the gate is down."""
        if decision.id or not self._recorder.file:
            return decision
        return replace(decision, id=os.urandom(16).hex())

    def audit(self) -> None:
        if self._entry:
            self._entry.audited = True

    def drafted(self, draft: CheapReply | None) -> None:
        """Notes the draft that the call wrote, or that it failed to."""
        self._cheap = Future()
        self._cheap.set_result(draft)

    async def draft_within(self, seconds: float) -> CheapReply | None:
        """A shadow's draft. A late one is still recorded, but the call does not wait for it."""
        with self._quietly():
            if self._entry:
                self._start_cheap()
        if self._cheap:
            await cheap_paths.wait(self._cheap, seconds)
        return self._cheap_reply()

    async def around(self, llm: Callable[[], Awaitable[Any]], decision: Decision) -> Any:
        """Calls the LLM, and returns its reply."""
        entry = self._wanted(decision)
        if entry is None:
            return await llm()
        try:
            reply = await llm()
        except BaseException:
            if self._cheap:
                self._cheap.cancel()
            raise
        if is_stream(reply):
            with self._quietly():
                return copied(reply, functools.partial(self._heard, entry))
        else:
            self._heard(entry, [reply])
            if self._cheap and not self._cheap.done():
                await cheap_paths.wait(self._cheap, _GRACE_SECONDS)
        return reply

    def _wanted(self, decision: Decision) -> Entry | None:
        """The entry, with its cheap path under way, if this call is to be kept."""
        entry, recorder = self._entry, self._recorder
        if not (recorder.file or (entry and entry.audited)):
            return None
        with self._quietly():
            if entry is None:
                raise self._problem or SkipError("unreadable")
            if decision.reason is Reason.TOO_LARGE:
                raise SkipError("unreadable")
            if recorder.path != "answer" and self._cheap is None:
                if self._sampling == "escalated":  # not worth a second model's call
                    return None
                self._start_cheap()
            entry.decision = decision
            return entry
        return None

    def _start_cheap(self) -> None:
        async def attempt() -> CheapReply | None:
            path = self._recorder.path
            step = cheap_paths.draft if path == "draft" else cheap_paths.fast
            try:
                with self._recorder.telemetry.span(f"clingate.{path}"):
                    return await step(self._aside, self._settings)
            except Exception as error:
                self._failure = f"The {path} path raised {type(error).__name__}."
                return None

        self._cheap = cheap_paths.start(self._call, attempt)

    def _cheap_reply(self) -> CheapReply | None:
        cheap = self._cheap
        return cheap.result() if cheap and cheap.done() and not cheap.cancelled() else None

    def _heard(self, entry: Entry, parts: list[Any] | None) -> None:
        """Given the reply, or all of its chunks, or None if they did not all arrive."""
        recorder = self._recorder

        def keep() -> None:
            with self._quietly():
                if parts is None:
                    raise SkipError("stream")
                cheap = self._cheap_reply()
                if self._cheap and not cheap:
                    raise SkipError("path_failed", self._failure)
                recorder.keep(entry, early or recorder.label_of(said, entry.decision), cheap)

        with self._quietly():
            said = "" if parts is None else self._call.said(parts)
            # The caller could change anything but text before the recorder's thread got to it.
            early = None if isinstance(said, str) else recorder.label_of(said, entry.decision)
            self._backlog.add(keep, after=self._cheap)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError:
            self._recorder.skip(SkipError("stream"))
        except Exception as error:
            self._recorder.skip(error)
