// In order of rank.
const STATUSES = {
  likely: { words: "Likely", tone: "good", meaning: "Every criterion passes." },
  possible: { words: "Possible", tone: "info", meaning: "Nothing is against, but information is missing." },
  incomplete: { words: "Incomplete", tone: "dim", meaning: "Nothing is against, but the record is incomplete or a criterion has no answer." },
  doubtful: { words: "Doubtful", tone: "doubt", meaning: "A finding is against, and nobody has confirmed it." },
  unlikely: { words: "Unlikely", tone: "bad", meaning: "A reviewer or the language model found a criterion against." },
  deceased: { words: "Deceased", tone: "dim", meaning: "The record says that the patient has died." },
};
const EFFECTS = ["passes", "gap", "against", "unknown"];
const SIGNS = { passes: "", gap: "?", against: "×", unknown: "!" };
const NAMED_IN_LIST = 4;

// The same as Assessment's `status` and `score`, on the reviewed findings. A test compares them.
function assess(patient) {
  patient.findings = page.questions.map((question, index) => {
    const [worth, needsReview, notMentioned] = patient.found[index];
    const review = patient.reviews[index];
    const label = review.label ?? patient.proposed[index];
    const option = question.options[label];
    const asked = review.label && (label !== patient.proposed[index] || review.standing.some((entry) => entry.note));
    return {
      question, index, review, label,
      words: option?.words ?? "No answer",
      effect: option?.effect ?? "unknown",
      worth: review.label ? option.worth : worth,
      open: !review.label && Boolean(needsReview || review.disputed),
      silent: Boolean(notMentioned) && !asked,
    };
  });
  const having = (effect) => patient.findings.filter((finding) => finding.effect === effect);
  const [passes, gaps, against, unknown] = EFFECTS.map(having);
  patient.lacks = { against, gaps, unknown, silent: passes.filter((finding) => finding.silent) };
  const found =
    against.length ? (against.every((finding) => finding.open) ? "doubtful" : "unlikely")
    : unknown.length ? "incomplete"
    : gaps.length ? "possible"
    : "likely";
  patient.status = Object.keys(STATUSES).findLast((status) => status === found || status === patient.best);
  const logs = patient.findings.reduce((sum, finding) => sum + Math.log(finding.worth), 0);
  patient.score = Math.round(1e9 * Math.exp(logs / patient.findings.length));
  patient.done = patient.reviews.filter((review) => review.label).length;
  patient.row = null;
  ranked = false;
}

let ranked = false;
const statusOrder = (patient) => Object.keys(STATUSES).indexOf(patient.status);

function rank() {
  if (ranked) return;
  const order = (a, b) => statusOrder(a) - statusOrder(b) || b.score - a.score;
  page.patients.toSorted(order).forEach((patient, index) => (patient.rank = index + 1));
  page.questions.forEach((_, index) => {
    const found = Map.groupBy(page.patients, (patient) => patient.findings[index].effect);
    const cells = byId("tally").tBodies[0].rows[index].querySelectorAll(".count");
    EFFECTS.forEach((effect, column) => {
      const n = found.get(effect)?.length;
      fill(cells[column], n && (page.patients.length > 1 ? button(`${n}`, () => listBy(index, effect)) : `${n}`));
    });
  });
  ranked = true;
}

function listBy(criterion, effect) {
  const filters = byId("filters");
  filters.reset();
  filters.elements.criterion.value = criterion;
  filters.elements.effect.value = effect;
  filters.elements.effect.focus();
}

function passes(patient, { criterion, effect, progress }) {
  const findings = criterion ? [patient.findings[criterion]] : patient.findings;
  const done = findings.filter((finding) => finding.review.label).length;
  const stages = {
    "": true,
    none: done === 0,
    some: done > 0 && done < findings.length,
    all: done === findings.length,
    disputed: findings.some((finding) => finding.review.disputed),
    earlier: findings.some((finding) => finding.review.earlier),
  };
  return stages[progress] && (!effect || findings.some((each) => (effect === "silent" ? each.silent : each.effect === effect)));
}

const GROUPS = [
  ["against", "against", "Against"],
  ["gaps", "gap", "Missing"],
  ["unknown", "unknown", "No answer"],
  ["silent", "", "Not mentioned"],
];
// Words with which many criteria open, and which tell none from another.
const OPENING = /^(?:the )?(?:patient|subject|participant|individual)s? (?:with(?: an?)?|who (?:are|is|ha(?:ve|s))|ha(?:ve|s)) /i;

function brief({ question }, most) {
  const words = question.words.replace(OPENING, "");
  return words.length > most ? `${words.slice(0, most).replace(/\s+\S*$/, "")}…` : words;
}

const statusTag = (patient) => tag(STATUSES[patient.status].tone, STATUSES[patient.status].words);
const findingRow = (patient, finding) => byId(`${patient.sheet.id}-c${finding.index}`);

function progressOf(patient) {
  return [
    patient.reviews.some((review) => review.disputed) && [" ", tag("warn", "Disagreement")],
    patient.reviews.some((review) => review.earlier) && [" ", tag("warn", "Check again")],
  ];
}

function answerOf(patient, finding) {
  const was = finding.question.options[patient.proposed[finding.index]]?.words ?? "no answer";
  return [
    tag(finding.open ? "proposed" : "", finding.words),
    finding.silent && [" ", h("span", { className: "silent" }, "not mentioned")],
    finding.effect === "against" && h("small", {}, "Counts against the patient."),
    finding.review.disputed && h("small", {}, "Reviewers disagree."),
    finding.review.label && h("small", {}, finding.label === patient.proposed[finding.index] ? "Confirmed." : `Corrected from “${was.toLowerCase()}”.`),
  ];
}

function strips(patient) {
  const square = (finding) =>
    h(
      "i",
      { className: finding.effect + (finding.open ? " open" : ""), title: `${finding.question.name} ${brief(finding, 70)}: ${finding.words}` },
      SIGNS[finding.effect] || (finding.silent && "·"),
    );
  const kinds = Map.groupBy(patient.findings, (finding) => finding.question.kind);
  return [...kinds.values()].map((findings) => h("div", { className: "strip", ariaHidden: true }, findings.map(square)));
}

function lacksInList(patient) {
  const line = ([group, className, words]) => {
    const findings = patient.lacks[group];
    // Most exclusions go unmentioned, and naming a few of many would bury the rest of the row.
    const most = group === "silent" && findings.length > NAMED_IN_LIST ? 0 : NAMED_IN_LIST;
    const named = findings.slice(0, most).map((finding) => h("div", {}, h("small", {}, finding.question.name), ` ${brief(finding, 60)}`));
    const rest = findings.slice(most).map((finding) => finding.question.name).join(", ");
    return findings.length && h("div", { className: `group ${className}` }, h("b", {}, words), h("div", {}, named, rest && h("small", {}, most && "also ", rest)));
  };
  return [patient.flags.map((words) => h("div", { className: "gap" }, h("b", {}, words))), GROUPS.map(line)];
}

function row(patient, { criterion }) {
  if (patient.row?.dataset.criterion !== criterion) {
    const finding = criterion && patient.findings[criterion];
    const quotes = finding && [...findingRow(patient, finding).cells[1].querySelectorAll("a")];
    patient.row = h(
      "tr",
      {},
      h("td"),
      nameCell(patient),
      h("td", {}, statusTag(patient), patient.cohort && h("small", { className: "source" }, patient.cohort)),
      finding
        ? h("td", { className: `answer ${finding.effect}` }, answerOf(patient, finding), quotes.map((a) => h("span", { className: "quote" }, a.textContent)))
        : h("td", {}, strips(patient)),
      h("td", { className: "lacks" }, lacksInList(patient)),
      h("td", {}, `${patient.done} of ${page.questions.length}`, progressOf(patient)),
    );
    patient.row.dataset.criterion = criterion;
  }
  patient.row.cells[0].textContent = patient.rank;
  return patient.row;
}

function drawFindings(patient) {
  rank();
  const part = (selector) => patient.sheet.querySelector(selector);
  const ranking = page.patients.length > 1 ? ` rank ${patient.rank} of ${page.patients.length} ·` : "";
  fill(part(".standing"), statusTag(patient), patient.cohort && ` ${patient.cohort} ·`, `${ranking} ${patient.done} of ${page.questions.length} reviewed`, progressOf(patient));
  for (const finding of patient.findings) {
    const row = findingRow(patient, finding);
    row.className = finding.effect;
    row.querySelector(".source").hidden = Boolean(finding.review.label);
    fill(row.querySelector(".answer"), answerOf(patient, finding));
  }
  const against = new Set(patient.lacks.against.map((finding) => finding.question.name));
  for (const mark of patient.sheet.querySelectorAll("mark")) {
    mark.classList.toggle("against", mark.title.split(", ").some((name) => against.has(name)));
  }
  // If this list shrank, another finding's button would move under the pointer.
  part(".lacks").style.minHeight = patient === place.patient ? `${part(".lacks").offsetHeight}px` : "";
  const item = (finding) => h("li", {}, h("a", { href: `#${findingRow(patient, finding).id}` }, finding.question.name), ` ${brief(finding, 70)}`);
  const hint = () => h("small", {}, " Ask about these. One leaves this list when it is confirmed with a note.");
  fill(
    part(".lacks"),
    GROUPS.map(([group, , words]) => patient.lacks[group].length && [h("h3", {}, words, group === "silent" && hint()), h("ul", {}, patient.lacks[group].map(item))]),
  );
  // What someone has answered before, even on another record, needs a look of its own.
  const untouched = (review, index) => !review.all.standing.length && patient.proposed[index] && { label: patient.proposed[index], note: "" };
  const rest = patient.reviews.filter(untouched).length;
  fill(part(".rest"), rest && button(`Confirm the ${count(rest, "finding")} that nobody has reviewed`, () => recordEach(patient, untouched)));
}

start({
  statuses: STATUSES,
  sorts: {
    rank: (patient) => patient.rank,
    patient: (patient) => patient.id,
    status: statusOrder,
    criterion: (patient, { criterion }) =>
      criterion ? EFFECTS.indexOf(patient.findings[criterion].effect) : -patient.findings.filter((each) => each.effect === "passes").length,
    lacks: (patient) => Object.values(patient.lacks).flat().length,
    reviewed: (patient) => patient.done,
  },
  prepare({ criterion }) {
    rank();
    document.querySelector(".by-criterion button").textContent = criterion ? `Criterion ${page.questions[criterion].name}` : "Criteria";
  },
  assess,
  passes,
  row,
  drawSheet: drawFindings,
});
