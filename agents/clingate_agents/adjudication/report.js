const STATUSES = {
  disputed: { words: "In dispute", tone: "bad", meaning: "Reviewers gave different causes." },
  earlier: { words: "To check again", tone: "doubt", meaning: "The record has changed since it was reviewed." },
  open: { words: "To review", tone: "warn", meaning: "Nobody has confirmed or corrected the cause." },
  corrected: { words: "Corrected", tone: "info", meaning: "A reviewer gave another cause." },
  confirmed: { words: "Confirmed", tone: "good", meaning: "A reviewer agrees with the proposal." },
};
const causes = page.questions[0].options;
const causeWords = (cause) => causes[cause]?.words ?? "No cause";
const kindWords = (patient) => ({ true: "Yes", false: "No" })[causes[patient.cause]?.cardiovascular] ?? "";
const statusTag = (patient) => tag(STATUSES[patient.status].tone, STATUSES[patient.status].words);

function assess(patient) {
  const [review] = patient.reviews;
  patient.cause = review.label ?? patient.proposed[0];
  patient.doubts ??= [...patient.sheet.querySelectorAll(".doubtful")].map((each) => each.textContent.replace(/ E\d+\b/g, ""));
  patient.status =
    review.disputed ? "disputed"
    : review.earlier ? "earlier"
    : !review.label ? "open"
    : review.label === patient.proposed[0] ? "confirmed"
    : "corrected";
}

function row(patient) {
  const aside = (words) => h("p", { className: "quiet" }, words);
  const signed = (entry) => `${entry.reviewer}, ${entry.time.slice(0, 10)}${patient.status === "disputed" ? `: ${causeWords(entry.label)}` : ""}`;
  return h(
    "tr",
    {},
    h("td", {}, `${patient.index + 1}`),
    nameCell(patient),
    h("td", {}, causeWords(patient.cause), patient.status === "corrected" && aside(`Proposed: ${causeWords(patient.proposed[0])}`)),
    h("td", {}, kindWords(patient)),
    h("td", {}, statusTag(patient), patient.reviews[0].standing.map(signed).map(aside)),
    h("td", {}, patient.doubts.map((words) => h("p", {}, words))),
  );
}

start({
  statuses: STATUSES,
  sorts: {
    order: (patient) => patient.index,
    patient: (patient) => patient.id,
    cause: (patient) => causes[patient.cause]?.order ?? -1,
    kind: (patient) => ["Yes", "No", ""].indexOf(kindWords(patient)),
    status: (patient) => Object.keys(STATUSES).indexOf(patient.status),
    lacks: (patient) => -patient.doubts.length,
  },
  assess,
  passes: (patient, { cause }) => (cause === "*" ? kindWords(patient) === "Yes" : ["", patient.cause].includes(cause)),
  row,
  drawSheet(patient) {
    fill(patient.sheet.querySelector(".standing"), statusTag(patient), patient.reviews[0].label && ` ${causeWords(patient.cause)}`);
  },
});
