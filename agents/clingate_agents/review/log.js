// The review is a set of entries that only grows, so two reviews merge by union, in any order.
// An entry names the entries that it overrules. No clock decides between reviewers.
// file.py describes an entry's fields.
const log = {
  entries: new Map(),
  byPatient: new Map(),

  // Gives the entries that were new.
  add(entries) {
    return entries.filter((entry) => {
      if (this.entries.has(entry.id)) return false;
      this.entries.set(entry.id, entry);
      if (!this.byPatient.has(entry.patient)) this.byPatient.set(entry.patient, []);
      return this.byPatient.get(entry.patient).push(entry);
    });
  },

  of(patient) {
    const order = (a, b) => Date.parse(a.time) - Date.parse(b.time) || (a.id < b.id ? -1 : 1);
    return (this.byPatient.get(patient.id) ?? []).sort(order);
  },

  clear() {
    this.entries.clear();
    this.byPatient.clear();
  },
};

const questionsByText = new Map(page.questions.map((question) => [question.text, question]));
const patientsById = Map.groupBy(page.patients, (patient) => patient.id);

// An entry for a criterion that this trial no longer has is kept too, though it counts for nothing.
const belongs = (entry) =>
  patientsById.has(entry.patient) && (questionsByText.has(entry.question) || entry.title === page.title);

const isCurrent = (entry, patient) =>
  entry.record === patient.record &&
  entry.as_of === page.as_of &&
  questionsByText.has(entry.question) &&
  (entry.label === null || Object.hasOwn(questionsByText.get(entry.question).options, entry.label));

// Sorts entries into answers, those of them that were not taken back, and those that still stand.
function resolve(entries) {
  const answers = entries.filter((entry) => entry.label !== null);
  const takenBack = new Set(entries.flatMap((entry) => (entry.label === null ? entry.replaces : [])));
  const live = answers.filter((entry) => !takenBack.has(entry.id));
  const overruled = new Set(live.flatMap((entry) => entry.replaces));
  return { answers, live, standing: live.filter((entry) => !overruled.has(entry.id)) };
}

// The review of each question about a patient. `label` is null unless the reviewers agree on one.
// `earlier` is the last answer that was given on another record or day, if there is none since.
function reviewsOf(patient) {
  const asked = Map.groupBy(log.of(patient), (entry) => entry.question);
  return page.questions.map((question) => {
    const all = resolve(asked.get(question.text) ?? []);
    const standing = all.standing.filter((entry) => isCurrent(entry, patient));
    const labels = new Set(standing.map((entry) => entry.label));
    return {
      all,
      standing,
      label: labels.size === 1 ? standing[0].label : null,
      disputed: labels.size > 1,
      earlier: standing.length ? null : (all.standing.at(-1) ?? null),
    };
  });
}

// A reviewer's answer overrules their own last one, and those of others that differ from it.
// A null label takes their own back.
function entryFor(patient, index, reviewer, label, note) {
  const live = patient.reviews[index].all.live.filter((entry) => isCurrent(entry, patient));
  const replaced = (entry) => entry.reviewer === reviewer || (label !== null && entry.label !== label);
  return {
    id: hex(crypto.getRandomValues(new Uint8Array(12))),
    title: page.title,
    patient: patient.id,
    question: page.questions[index].text,
    record: patient.record,
    as_of: page.as_of,
    proposed: patient.proposed[index],
    label,
    note,
    reviewer,
    time: localTime(),
    replaces: live.filter(replaced).map((entry) => entry.id),
  };
}

const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

// With the offset, so that its date is the reviewer's own wherever it is read.
function localTime() {
  const ahead = -new Date().getTimezoneOffset();
  const iso = (milliseconds) => new Date(milliseconds).toISOString();
  const offset = (ahead < 0 ? "-" : "+") + iso(Math.abs(ahead) * 60000).slice(11, 16);
  return iso(Date.now() + ahead * 60000).replace("Z", offset);
}

function reviewFile() {
  const entries = [...patientsById.values()].flatMap(([patient]) => log.of(patient));
  const asked = Map.groupBy(entries, (entry) => JSON.stringify([entry.patient, entry.question]));
  const standing = [...asked.values()].flatMap((each) => resolve(each).standing).map((entry) => entry.id);
  return JSON.stringify({ clingate_review: 1, command: page.command, entries, standing }, null, 1);
}

// The entries of a file that reviewFile() wrote. An error's message is for the reviewer.
function entriesIn(bytes) {
  let saved;
  try {
    saved = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new Error("It is not a review, or it is damaged. Choose a file that “Save review” wrote.");
  }
  if (saved?.clingate_review > 1) throw new Error("A newer page wrote it. Ask for that page.");
  if (saved?.clingate_review !== 1) throw new Error("It is not a review. Choose a file that “Save review” wrote.");
  if (saved.command !== page.command) {
    throw new Error(`It is a review of ${saved.command === "prescreen" ? "trial eligibility" : "causes of death"}.`);
  }
  if (!Array.isArray(saved.entries) || !saved.entries.every(isIntact)) {
    throw new Error("It was edited or damaged. Ask for the file as the page saved it.");
  }
  return saved.entries;
}

function isIntact(entry) {
  const isText = (value) => typeof value === "string";
  const texts = ["id", "title", "patient", "question", "record", "as_of", "note", "reviewer", "time"];
  const known = log.entries.get(entry?.id) ?? entry;
  return (
    texts.every((name) => isText(entry?.[name]) && entry[name] === known[name]) &&
    ["label", "proposed"].every((name) => (entry[name] === null || isText(entry[name])) && entry[name] === known[name]) &&
    /^\d{4}-\d\d-\d\dT/.test(entry.time) &&
    Array.isArray(entry.replaces) &&
    entry.replaces.every(isText)
  );
}
