"""The LLM doctor: a consultation that asks the gate at every turn."""

from clingate_agents.doctor.doctor import Doctor
from clingate_agents.doctor.record import Consultation, Step

__all__ = ["Consultation", "Doctor", "Step"]
