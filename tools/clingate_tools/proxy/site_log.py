"""Logs the calls that match no route, each with its call site, in one decision log for each day."""

import functools
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from clingate import InvalidRequestError
from clingate._recording import backlog, log_file
from clingate._recording.cases import Cases
from clingate._recording.contents import Redact, RedactionError, redacted, source_of, state_fields
from clingate._rpc.request import build, evidence_in
from clingate._wrap.call import UnsupportedError
from clingate.v1 import gate_pb2 as pb
from clingate_tools.proxy.call import ProxiedCall
from clingate_tools.proxy.replies import payloads_of, tokens_in
from clingate_tools.proxy.upstream import Relayed

PATTERN = "sites-*.jsonl"

_LONGEST_REPLY = 4000
_OPENING = 120
# A system prompt can be about a patient. One that this many cases share is not.
_SHARED_BY = 10
_REMEMBERED = 4096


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
        path = self._folder / PATTERN.replace("*", time.strftime("%Y-%m-%d", time.gmtime(when)))
        try:
            log_file.append(path, "call", os.urandom(16).hex(), when, self._fields(call, relayed))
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
        fields = {
            **source_of(call.kwargs),
            "site": call.site,
            "api": call.api,
            "prompt_opening": self._opening(call, case),
            "schema": form and form.schema,
            "tokens": tokens_in(payloads),
            "case": case,
            "sampling": "shadow",
            "question": {"name": f"site_{call.site}"},
            "state": state_fields(state, self._redact) if form and state.messages else {},
            "path": "answer",
        }
        if reply and len(reply) <= _LONGEST_REPLY:
            fields["label"] = redacted(reply, self._redact)
        return {name: value for name, value in fields.items() if value is not None}

    def _opening(self, call: ProxiedCall, case: str) -> str | None:
        """For the report to name the site by."""
        cases = self._cases_by_site.setdefault(call.site, set())
        if len(cases) < _SHARED_BY:
            cases.add(case)
        return redacted(call.prompt, self._redact)[:_OPENING] if len(cases) == _SHARED_BY else None


@functools.cache
def _warn(advice: str) -> None:
    logging.getLogger("clingate").warning("A call was not recorded. %s", advice)
