import os
from pathlib import Path

import pytest

from clingate_server.engine.model import Model


@pytest.fixture(scope="session")
def model():
    return Model.load()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CLINGATE_DATA"):
        pytest.skip("needs the public data sets: set CLINGATE_DATA")
    return Path(os.environ["CLINGATE_DATA"])
