"""What the Agents SDK's runner knows of a run, and does not tell a Model."""

import sys
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from agents import Model, ModelSettings, RunConfig
from agents.models import get_default_model_settings

from clingate._rpc.fields import fields_of


@dataclass(frozen=True)
class AgentsRun:
    config: RunConfig
    # Whether the runner will send only what is new, trusting the provider to hold the rest.
    is_stored: bool

    def settings_for(self, name: str, model: Model, asked: dict[str, Any]) -> ModelSettings:
        """The settings that an agent would have if its model were just this name."""
        given: ModelSettings = asked["model_settings"]
        overrides = fields_of(self.config.model_settings)
        if fields_of(given).keys() - overrides.keys():  # the agent has settings of its own
            return given
        defaults = model.get_default_model_settings() if "/" in name else None
        settings = (defaults or get_default_model_settings(name)).resolve(given)
        implicit = fields_of(settings).keys() - overrides.keys()
        if not (implicit and hasattr(model, "_get_request_settings")):
            return settings
        has_tools = bool(asked["tools"] or asked["handoffs"])
        return model._get_request_settings(
            replace(settings), prompt=asked["prompt"], has_tools=has_tools, implicit_fields=implicit
        )


def current_run() -> AgentsRun | None:
    """The SDK has no public way to ask, so this reads the runner's frame on the stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get("__name__", "").startswith("agents."):
            local = frame.f_locals
            if isinstance(config := local.get("run_config"), RunConfig):
                # If a later SDK renames it, calls escalate and nothing is lost.
                return AgentsRun(config, local.get("server_conversation_tracker", True) is not None)
        frame = frame.f_back
    return None
