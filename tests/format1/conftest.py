import json
import os
from functools import partial
from pathlib import Path

import pytest

from clingate_server.bundles.download import fetch_encoder
from clingate_server.format1 import Served
from clingate_server.reading import Query, Raw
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


@pytest.fixture(scope="session")
def tolerance(pretrained):
    """Tight where this processor rounds as the recording one did. Others move int8 by a step."""
    served = Served([setups.DEFAULT], lambda: pretrained, 0)
    for reference in json.loads((setups.DEFAULT / "bundle.json").read_bytes())["references"]:
        (found,) = served.read(Raw(reference["text"]), [Query(served.questions["specialty"])])
        if found.probabilities != pytest.approx(reference["probabilities"], abs=1e-5):
            return 0.03
    return 1e-4
