"""Serves a question that a user fitted: features, then the experts' votes, then the head."""

from clingate_server.heads.fitted.served import Fitted

__all__ = ["Fitted"]
