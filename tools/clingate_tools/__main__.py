"""The `clingate` command. This file needs no extra, so that it can say which one is missing."""

import sys

from clingate_tools.interrupts import abrupt

_MISSING = """\
clingate: this command needs the `{extra}` extra ({name} is not installed).
  From a clone:  pip install '.[{extra}]'
  From git:      pip install 'clingate[{extra}] @ git+URL'"""
_NEEDS_CLONE = "clingate: training needs a clone. In it, run: pip install --editable '.[torch]'"
_EXTRAS = {
    **dict.fromkeys(("jinja2", "matplotlib", "scipy", "sklearn"), "eval"),
    **dict.fromkeys(("torch", "transformers"), "torch"),
    **dict.fromkeys(("dateutil", "openai", "text_to_num"), "agents"),
    **dict.fromkeys(("lxml", "mammoth", "pdfplumber", "pypdf"), "agents"),
}


def main() -> None:
    try:
        with abrupt():
            from clingate_tools.cli.app import run
        run()
    except KeyboardInterrupt:
        sys.exit(130)
    except ModuleNotFoundError as error:
        name = (error.name or "clingate").partition(".")[0]
        if name == "clingate_lab":
            sys.exit(_NEEDS_CLONE)
        if name.startswith("clingate"):
            raise
        sys.exit(_MISSING.format(name=name, extra=_EXTRAS.get(name, "server")))


if __name__ == "__main__":
    main()
