import json
import os
from functools import partial
from pathlib import Path

import pytest

from clingate_server.model.download import fetch_encoder
from format1 import setups


@pytest.fixture(scope="session")
def pretrained():
    return Path(os.environ.get("CLINGATE_ENCODER") or fetch_encoder())


@pytest.fixture(scope="session")
def old(tmp_path_factory):
    """From a name to the folder that release 0.1 wrote or served."""
    return partial(setups.folder, scratch=tmp_path_factory.mktemp("format1"))


@pytest.fixture(scope="session")
def released():
    return json.loads((setups.HERE / "answers.json").read_bytes())
