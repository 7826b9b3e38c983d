// The review on a patient's sheet: each question's form and history, and the notices above them.
function drawReview(patient) {
  patient.cells ??= [...patient.sheet.querySelectorAll(".review")].map((cell, index) => {
    const parts = { form: formFor(patient, index), history: h("ul", { className: "history" }) };
    cell.append(parts.form, parts.history);
    return parts;
  });
  patient.cells.forEach(({ form, history }, index) => {
    const review = patient.reviews[index];
    if (!form.classList.contains("draft")) form.show();
    form.classList.toggle("done", review.label !== null);
    fill(history, review.all.answers.toReversed().map((entry) => historyItem(entry, review.all, patient, index)));
  });
  drawNotices(patient);
}

function formFor(patient, index) {
  const question = page.questions[index];
  const options = Object.entries(question.options).sort(([, a], [, b]) => a.order - b.order);
  const answer = h(
    "select",
    { required: true, ariaLabel: `Your answer for ${question.name}` },
    h("option", { value: "", disabled: true }, "Choose an answer"),
    options.map(([value, option]) => h("option", { value }, option.words)),
  );
  // A browser may send what it spell-checks to its maker.
  const note = h("textarea", { rows: 1, placeholder: "Note", spellcheck: false, ariaLabel: `Note on ${question.name}` });
  const submit = h("button");
  const mark = h("small", { className: "draft-mark" }, "Not recorded yet");
  const meaning = h("small", { className: "meaning" });
  const form = h("form", { autocomplete: "off" }, answer, meaning, note, submit, mark);
  const shown = () => (patient.reviews[index].disputed ? "" : (patient.reviews[index].label ?? patient.proposed[index] ?? ""));
  form.oninput = () => {
    submit.textContent = !shown() ? "Record" : answer.value === shown() ? "Confirm" : "Correct";
    meaning.textContent = question.options[answer.value]?.meaning ?? "";
    submit.ariaLabel = `${submit.textContent} ${question.name}`;
    form.classList.toggle("draft", answer.value !== shown() || note.value.trim() !== "");
  };
  form.show = () => {
    answer.value = shown();
    note.value = "";
    form.oninput();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const reviewer = reviewerName();
    if (!reviewer) return;
    const [label, words] = [answer.value, note.value.trim()];
    form.classList.remove("draft");
    // A second click must not replace an answer that has a note with one that has none.
    const repeats = (entry) => entry.reviewer === reviewer && entry.label === label && ["", entry.note].includes(words);
    if (!patient.reviews[index].disputed && patient.reviews[index].standing.some(repeats)) return form.show();
    record([entryFor(patient, index, reviewer, label, words)]);
  };
  return form;
}

function historyItem(entry, all, patient, index) {
  const options = questionsByText.get(entry.question)?.options ?? {};
  const words = (label) => (Object.hasOwn(options, label) ? options[label].words : label.replaceAll("_", " "));
  const did = entry.proposed === null ? "answered" : entry.proposed === entry.label ? "confirmed" : "corrected to";
  const lapse =
    !all.live.includes(entry) ? "Taken back."
    : !all.standing.includes(entry) ? "Since replaced."
    : isCurrent(entry, patient) || index === undefined ? ""
    : entry.record !== patient.record ? "The record was different then."
    : entry.as_of !== page.as_of ? `That was as of ${entry.as_of}.`
    : "That is no longer an option.";
  const own = !lapse && index !== undefined && entry.reviewer === typedName();
  const takeBack = () => {
    record([entryFor(patient, index, entry.reviewer, null, "")]);
    patient.cells[index].form.elements[0].focus();
  };
  return h(
    "li",
    { className: lapse ? "past" : "" },
    index === undefined && h("div", { className: "quiet" }, entry.question),
    `${entry.reviewer} ${did} `,
    h("b", {}, words(entry.label)),
    " on ",
    h("time", { dateTime: entry.time, className: "nowrap" }, entry.time.slice(0, 10)),
    `. ${lapse} `,
    own && button("Take back", takeBack),
    entry.note && h("q", {}, entry.note),
  );
}

function drawNotices(patient) {
  const earlier = patient.reviews.filter((review) => review.earlier).length;
  const disputed = page.questions.filter((_, index) => patient.reviews[index].disputed);
  const keep = (review, index) =>
    review.earlier && Object.hasOwn(page.questions[index].options, review.earlier.label) ? review.earlier : null;
  fill(
    patient.sheet.querySelector(".notices"),
    disputed.length &&
      h("p", { className: "note" }, `Reviewers disagree on ${disputed.map((each) => each.name).join(", ")}. Neither answer counts until someone records the agreed one.`),
    earlier &&
      h(
        "p",
        { className: "note" },
        `Not counted: ${count(earlier, "answer")} given on another version of this record${page.as_of && ", or for another day"}. `,
        button("I have checked, and they still hold", () => recordEach(patient, keep)),
      ),
  );
  const gone = resolve(log.of(patient).filter((entry) => !questionsByText.has(entry.question)));
  fill(
    patient.sheet.querySelector(".others"),
    gone.answers.length && [
      h("h3", {}, "Answers on criteria that have since been changed or removed"),
      h("ul", { className: "history" }, gone.answers.map((entry) => historyItem(entry, gone, patient))),
    ],
  );
}

// Records an answer to each of a patient's questions for which `choose` gives a label and a note.
function recordEach(patient, choose) {
  const reviewer = reviewerName();
  if (!reviewer) return;
  const entries = patient.reviews.flatMap((review, index) => {
    const chosen = !patient.cells[index].form.classList.contains("draft") && choose(review, index);
    return chosen ? [entryFor(patient, index, reviewer, chosen.label, chosen.note)] : [];
  });
  record(entries);
  patient.sheet.focus({ preventScroll: true });
}

const typedName = () => byId("reviewer").value.trim().replace(/\s+/g, " ");
const reviewerName = () => byId("reviewer").reportValidity() && typedName();
