"""`specialty` on notes and chats, `sufficient` and `answer_ok`, and input that must not act."""

from clingate_lab.markdown import markdown
from clingate_lab.results.acts import accuracy, acts, picked
from clingate_lab.results.run import SPLIT, Parts, Run
from clingate_tools.datasets import held_out
from clingate_tools.evaluation import metrics, policy
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.report import Table
from clingate_tools.suite import outside

_LEVELS = (0.10, 0.20)


def measure(run: Run) -> Parts:
    sets = {
        "Exam vignettes": held_out.whole_vignettes,
        "The same, a sentence to a turn": held_out.vignettes,
        "Lay complaints": held_out.complaints,
    }
    routed = {
        name: ask(run.model, "specialty", run.some(load(run.data, SPLIT)))
        for name, load in sets.items()
    }
    routes = {f"{n}, at {e:.2f}": acts(its, e) for n, its in routed.items() for e in _LEVELS}
    right = {name: accuracy(its.last()) for name, its in routed.items() if "same" not in name}
    foreign = outside.domains(run.model, run.data, SPLIT).tables["Act rates"]
    rewritten = outside.stress(run.model, run.data, SPLIT).tables["Rewrites"]
    del rewritten["unchanged"]  # it is among the routes
    asked = {f"`{name}` acts": f"{name} acts at 0.10" for name in ("specialty", "urgency")}
    outcome = {"`specialty` acts": "at 0.10: coverage", "Wrong among acts": "at 0.10: error"}
    return {
        "accuracy": markdown("Whole cases", right),
        "routes": markdown("Cases and `max_error`", routes),
        "foreign": markdown("Input", picked(foreign, asked)),
        "rewritten": markdown("Exam vignettes", picked(rewritten, outcome)),
        **_graded(run),
    }


def _graded(run: Run) -> Parts:
    ranking: Table = {}
    sides: Table = {}
    for name, drafts in (("sufficient", False), ("answer_ok", True)):
        answers = ask(run.model, name, run.some(held_out.graded(run.data, SPLIT, drafts=drafts)))
        quality = metrics.quality(answers)
        for title, column in ((f"`{name}`", "gate"), ("Length alone", "length only")):
            ranking[title] = {metric: quality[metric][column] for metric in ("AUROC", "ECE")}
        for title, table in policy.coverage(answers).items():
            if (name, title) == ("sufficient", 'Acts on "no"'):  # holds have their own page
                continue
            for level in _LEVELS:
                row = f"`{name}`: {title.removeprefix('Acts on ')}, at {level:.2f}"
                sides[row] = table[f"max_error {level:.2f}"]
    first = {"Acted on": "first acts: coverage", "Wrong among acts": "first acts: error"}
    return {
        "ranking": markdown("", dict(sorted(ranking.items(), reverse=True))),
        "sides": markdown("Answer and `max_error`", picked(sides, first)),
    }
