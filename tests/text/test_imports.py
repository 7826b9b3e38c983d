import subprocess
import sys


def test_splitting_and_reading_need_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import clingate_text as text;"
        "text.split('No fever.'); text.status('No fever.', 3, 8);"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["clingate_text"]
