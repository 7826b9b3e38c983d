"""Logs the calls that match no route, each with its call site, in one decision log for each day."""

import functools
import json
import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from clingate import InvalidRequestError
from clingate._recording import backlog, log_file
from clingate._recording.cases import Cases
from clingate._recording.contents import (
    Redact,
    RedactionError,
    redacted,
    redacted_json,
    source_of,
    state_fields,
)
from clingate._recording.labels import decoded
from clingate._rpc.request import build, evidence_in
from clingate._wrap.call import UnsupportedError
from clingate.v1 import gate_pb2 as pb
from clingate_tools.proxy.call import ProxiedCall
from clingate_tools.proxy.replies import payloads_of, tokens_in
from clingate_tools.proxy.upstream import Relayed

PATTERN = "sites-*.jsonl"
NAMES = "site-names.log"

_LONGEST_REPLY = 4000
_OPENING = 120
# A system prompt can be about a patient. One that this many cases share is unlikely to be.
SHARED_BY = 10
_REMEMBERED = 50_000


class SiteLog:
    def __init__(self, folder: Path, redact: Redact | None) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"Cannot make {folder}: {error.strerror}. Change --record.") from None
        if not os.access(folder, os.W_OK):
            raise ValueError(f"Cannot write in {folder}. Change --record.")
        self._folder, self._redact = folder.absolute(), redact
        self._cases = Cases()
        self._cases_by_site: LRUCache[str, set[str]] = LRUCache(_REMEMBERED)

    def add(self, call: ProxiedCall, relayed: Relayed, when: float) -> None:
        """Reads and writes it in the recorder's thread."""
        pending = backlog.current()
        if pending.full:
            _warn("Too many are waiting. The disk or --redact is too slow.")
        else:
            pending.add(lambda: self._write(call, relayed, when), after=None)

    def _write(self, call: ProxiedCall, relayed: Relayed, when: float) -> None:
        day = time.strftime("%Y-%m-%d", time.gmtime(when))
        path = self._folder / PATTERN.replace("*", day)
        try:
            fields = self._fields(call, relayed)
            log_file.append(path, "call", os.urandom(16).hex(), when, fields)
        except UnsupportedError:
            _warn("Its reply did not arrive whole.")
        except RedactionError as error:
            _warn(str(error))
        except OSError as error:
            _warn(f"Cannot write in {self._folder}: {error.strerror}.")
        except Exception as error:
            _warn(f"Reading it raised {type(error).__name__}.")

    def _fields(self, call: ProxiedCall, relayed: Relayed) -> dict[str, Any]:
        payloads, form = payloads_of(relayed), call.form
        # A call that the gate could not read or answer still counts toward what its site costs.
        state, reply = pb.State(), None
        with suppress(InvalidRequestError, UnsupportedError):
            state = evidence_in(build(call.shown(), {}, None).state)
            if form:
                reply = (call.dialect.said if form.tool else call.dialect.text)(payloads).strip()
        case = self._cases.of(state, call.conversation(None))
        site = call.sites.exact
        wider, narrower = self._harmless(call.sites.wider), self._harmless(call.sites.narrower)
        self._name({site: call.prompt} | wider | narrower, case)
        examples = None
        if call.sites.examples and state.messages:
            # All calls open with the same example, so the last message tells patients apart.
            last = self._cases.of(pb.State(messages=state.messages[-1:]), call.conversation(None))
            examples = call.sites.examples, last
            self._name({call.sites.examples: call.prompt}, last)
        fields = {
            **source_of(call.kwargs),
            "site": site,
            "wider": list(wider),
            "narrower": list(narrower),
            "api": call.api,
            "examples": examples,
            "schema": form and redacted_json(form.schema, self._redact),
            "tokens": tokens_in(payloads),
            "case": case,
            "sampling": "shadow",
            "question": {"name": f"site_{site}"},
            "state": state_fields(state, self._redact) if form and state.messages else {},
            "path": "answer",
        }
        if reply and len(reply) <= _LONGEST_REPLY:
            fields |= {"label": self._label(reply), "unlisted": True}
        return {name: value for name, value in fields.items() if value is not None}

    def _label(self, reply: str) -> str:
        """Field by field, since a function that masks the digits of a confidence breaks JSON."""
        if not (self._redact and isinstance(fields := decoded(reply), dict)):
            return redacted(reply, self._redact)
        kept: dict[str, Any] = {}
        for name, value in fields.items():
            field = decoded(redacted(json.dumps({name: value}, ensure_ascii=False), self._redact))
            if not isinstance(field, dict):
                share = isinstance(value, int | float) and 0 <= value <= 1
                field = {redacted(name, self._redact): value if share else None}
            kept |= field
        return json.dumps(kept, ensure_ascii=False)

    def _name(self, texts: Mapping[str, str], case: str) -> None:
        """For the report. Names have a file of their own, since no record holds a prompt."""
        for site, text in texts.items():
            cases = self._cases_by_site.setdefault(site, set())
            if len(cases) < SHARED_BY:
                cases.add(case)
                if len(cases) == SHARED_BY and text:
                    name = {"text": redacted(text, self._redact)[:_OPENING]}
                    log_file.append(self._folder / NAMES, "name", site, time.time(), name)

    def _harmless(self, sentences: Mapping[str, str]) -> dict[str, str]:
        """A short sentence can be guessed from its hash, so one that needs redacting gets none."""
        return {id: text for id, text in sentences.items() if redacted(text, self._redact) == text}


@functools.cache
def _warn(advice: str) -> None:
    logging.getLogger("clingate").warning("A call was not recorded. %s", advice)
