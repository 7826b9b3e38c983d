"""`clingate prescreen`."""


def prescreen() -> None:
    raise NotImplementedError
