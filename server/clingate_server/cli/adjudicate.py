"""`clingate adjudicate`."""


def adjudicate() -> None:
    raise NotImplementedError
