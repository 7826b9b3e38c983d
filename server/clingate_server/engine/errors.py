"""Why the engine gives no decision. Each message is safe to log: none quotes the caller's text."""


class Refusal(Exception):
    """The request gets no decision."""


class Invalid(Refusal):
    """The caller made a mistake."""


class TooLarge(Refusal):
    """The request is past a limit."""


class Overloaded(Refusal):
    """There is no room for the request now."""


class NoModel(Refusal):
    """The model could not be loaded."""


class Abandoned(Refusal):
    """The caller cancelled the request, or its deadline passed."""

    def __init__(self) -> None:
        super().__init__("The caller stopped waiting, so the request was dropped.")
