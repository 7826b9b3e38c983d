"""The `clingate` command. This file needs no extra, so that it can say which one is missing."""

import sys

_MISSING = """\
clingate: this command needs the `server` extra ({name} is not installed).
  From a clone:  pip install '.[server]'
  From git:      pip install 'clingate[server] @ git+URL'"""


def main() -> None:
    try:
        from clingate_server.cli.app import run

        run()
    except ModuleNotFoundError as error:
        if (error.name or "clingate").startswith("clingate"):
            raise
        sys.exit(_MISSING.format(name=error.name))


if __name__ == "__main__":
    main()
