import os
import shutil

import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from clingate_tools.cli.app import app
from reviewer import Reviewer


# Not for the session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    if not all(map(shutil.which, ("chromium", "pdftotext"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and pdftotext")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def person(browser, tmp_path):
    """Each has a browser profile of their own, unless they sit `beside` another."""
    people = []

    def person(name="First", *, beside=None, **options):
        context = beside.tab.context if beside else browser.new_context(offline=True, **options)
        people.append(Reviewer(context, name, tmp_path))
        return people[-1]

    yield person
    for context in browser.contexts:
        context.close()
    assert [fault for each in people for fault in each.faults] == []


@pytest.fixture
def cli():
    def cli(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], env={"COLUMNS": "200"})

    return cli
