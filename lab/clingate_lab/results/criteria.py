"""Trial criteria. Training measures their figures."""

from clingate_lab.results.run import Parts, Run
from clingate_server.bundles.folder import SHIPPED


def measure(_: Run) -> Parts:
    card = (SHIPPED.with_name("criteria") / "MODEL_CARD.md").read_text("utf-8")
    return {"card": card[card.index("\n## ") :].strip()}
