import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def cli():
    def cli(*arguments, stdin="", **env):
        command = [sys.executable, "-m", "clingate_tools", *map(str, arguments)]
        env = os.environ | {"COLUMNS": "200"} | env
        return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)

    return cli


@pytest.fixture
def jsonl(tmp_path):
    def jsonl(*records):
        path = tmp_path / "cases.jsonl"
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    return jsonl
