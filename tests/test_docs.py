"""Runs the docs' examples that no area's own tests run, and follows every link."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("examples/**/*.md"),
    ROOT / "lab/README.md",
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def blocks(page):
    return FENCED.findall((ROOT / page).read_text("utf-8"))


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path if path else page).resolve(), anchor


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's blocks in order, as a reader in a clone would, and gives Python's names."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    command = f'clingate() {{ "{sys.executable}" -m clingate_tools "$@"; }}\n'

    def follow(page, languages=("python", "sh")):
        names = {}
        chosen = [(language, code) for language, code in blocks(page) if language in languages]
        assert chosen
        for language, code in chosen:
            if language == "python":
                exec(code, names)
            else:
                subprocess.run(["sh", "-ec", command + code], check=True, stdout=subprocess.DEVNULL)
        return names

    return follow


def promised(page):
    return re.findall(r"print\(.*\)  # (.*)", (ROOT / page).read_text("utf-8"))


def test_the_readme_prints_what_it_says(follow, capsys):
    follow("README.md", ["python"])
    assert capsys.readouterr().out.splitlines() == promised("README.md")


@pytest.mark.slow
def test_the_tutorial_ends_with_a_gate_that_acts(follow, capsys):
    names = follow("docs/tutorial.md")
    assert names["skipped"] >= 22
    assert names["differed"] <= 3
    assert len(said := promised("docs/tutorial.md")) == 3
    assert [line for line in capsys.readouterr().out.splitlines() if line in said] == said


@pytest.mark.parametrize("page", ["how-to/prescreen", "concepts/reader", "reference/records"])
def test_the_python_runs(page, follow, address, monkeypatch):
    monkeypatch.setenv("CLINGATE_ADDRESS", address)
    follow(f"docs/{page}.md", ["python"])


@pytest.mark.slow
@pytest.mark.parametrize("page", ["how-to/replay", "how-to/evaluation", "reference/cli"])
def test_the_commands_run(page, follow):
    follow(f"docs/{page}.md", ["sh"])


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{os.path.relpath(page, ROOT)}: {link}"
        for page in PAGES
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {target for _, target, _ in links(ROOT / "docs/README.md")}
    pages = {page.resolve() for page in ROOT.glob("docs/*/*.md") if page.parent.name != "results"}
    assert pages - listed == set()
