"""`clingate fit`."""


def fit() -> None:
    raise NotImplementedError
