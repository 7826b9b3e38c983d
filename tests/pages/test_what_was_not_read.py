import pytest

from clingate.testing import FakeGate, escalate


@pytest.mark.parametrize("command", ["prescreen", "adjudicate"])
def test_the_page_says_what_is_not_on_it(cli, tmp_path, command):
    rows = "a,He died.,2020-01-01\na,Later.,2999-01-01\nb,,\n,No id.,\n"
    (notes := tmp_path / "notes.csv").write_text(f"id,text,date\n{rows}")
    (trial := tmp_path / "trial.txt").write_text("Inclusion:\n- Adult\nExclusion:\n- Gout")
    with FakeGate(escalate(choice="insufficient")) as fake:
        flags = ["--trial", trial, "--address", fake.address] * (command == "prescreen")
        assert cli(command, notes, *flags, "--html", tmp_path / "a.html").exit_code == 0
    page = (tmp_path / "a.html").read_text()
    assert "notes.csv, row 5" in page
    assert page.count("There is no note for this patient.") == 1
    assert ("Left out: notes dated after" in page) == (command == "prescreen")
