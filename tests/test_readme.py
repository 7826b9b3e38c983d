import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_example_prints_what_it_says(address, monkeypatch, capsys):
    monkeypatch.setenv("CLINGATE_ADDRESS", address)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(code, {})
    said = re.findall(r"print\(.*\)  # (.*)", code)
    assert capsys.readouterr().out.splitlines() == said
    assert len(said) == 4


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "lab/README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
