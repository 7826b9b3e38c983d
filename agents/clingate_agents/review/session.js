// Joins the review to the page, to the browser's store and to files.
//
// A view has `statuses` and `sorts` by name; assess(patient), which sets its `status` from its
// `reviews`; passes(patient, filters), row(patient, filters) and drawSheet(patient). If it has
// prepare(filters), that is called before the list is drawn.
const MAX_FILE_BYTES = 200e6;
const session = { view: null, store: null, inFile: new Set(), writes: 0, unkept: false };

async function start(view) {
  session.view = view;
  page.patients.forEach((patient, index) => {
    patient.index = index;
    patient.sheet = byId(`p${index + 1}`);
    patient.link = h("a", { href: `#${patient.sheet.id}` }, patient.id);
  });
  document.body.classList.add("live");
  document.body.classList.toggle("many", page.patients.length > 1);
  list.start(view);
  session.store = await openStore(byId("review").dataset.key).catch(() => null);
  session.unkept = !session.store;
  reset();
  await catchUp();
  list.draw();
  place.start(drawSheet, showKept);
  listen();
  startPrinting();
  document.body.classList.add("ready");
}

function listen() {
  // Only for this tab: the next person at a shared computer must not sign with this name.
  try {
    byId("reviewer").value = sessionStorage.getItem("clingate-reviewer") ?? "";
    byId("reviewer").addEventListener("input", () => sessionStorage.setItem("clingate-reviewer", typedName()));
  } catch {
    // The browser refuses storage, and the page already says so.
  }
  const redraw = () => place.patient && drawReview(place.patient);
  byId("reviewer").addEventListener("input", redraw);
  redraw();
  byId("save").onclick = save;
  byId("load").onclick = () => byId("files").click();
  byId("files").onchange = async ({ target }) => {
    const said = [];
    for (const file of [...target.files]) {
      said.push(await load(file).catch((error) => `${file.name} was not loaded. ${error.message}`));
    }
    target.value = "";
    say(said.join("\n"));
  };
  byId("forget").onclick = forget;
  byId("message").lastElementChild.onclick = () => (byId("message").hidden = true);
  addEventListener("focus", catchUp);
  addEventListener("beforeunload", (event) => {
    if (session.writes || (session.unkept && unsaved()) || document.querySelector(".draft")) event.preventDefault();
  });
}

function reset() {
  log.clear();
  session.inFile = new Set(log.add(page.entries.filter(belongs)).map((entry) => entry.id));
  refresh(page.patients);
}

function refresh(patients) {
  for (const patient of patients) {
    patient.reviews = reviewsOf(patient);
    session.view.assess(patient);
    if (patient === place.patient) drawSheet(patient);
  }
  list.stale ||= patients.length > 0;
  if (list.stale && document.body.matches(".ready:not(.reading)")) list.draw();
  showKept();
}

function drawSheet(patient) {
  drawReview(patient);
  session.view.drawSheet(patient);
}

// A batch has `entries`, and the ids of the entries that are `inFile`.
function take(batches) {
  for (const batch of batches) for (const id of batch.inFile) session.inFile.add(id);
  const added = log.add(batches.flatMap((batch) => batch.entries).filter(belongs));
  refresh([...new Set(added.flatMap((entry) => patientsById.get(entry.patient)))]);
}

async function keep(batch) {
  session.writes += 1;
  take([batch]);
  await session.store?.put(batch).catch(() => (session.unkept = true));
  session.writes -= 1;
  showKept();
}

const record = (entries) => keep({ entries, inFile: [] });
const unsaved = () => [...log.entries.keys()].filter((id) => !session.inFile.has(id)).length;

// Takes in what earlier visits, and other tabs, have kept.
async function catchUp() {
  try {
    take((await session.store?.get()) ?? []);
  } catch {
    session.unkept = true;
    showKept();
  }
}

function showKept() {
  const open = unsaved();
  const left = document.querySelector("article:not(.open) .draft")?.closest("article").querySelector("h2").textContent;
  byId("kept").className = session.unkept || left ? "unsafe" : "";
  byId("kept").textContent =
    session.unkept ? "This browser cannot keep your review. Save it before you leave."
    : session.writes ? "Recording…"
    : left ? `${left} has an answer or a note that is not recorded yet.`
    : open ? `Kept in this browser. ${count(open, "change")} not yet saved to a file.`
    : log.entries.size ? "Every change is saved in a file."
    : "Nothing is reviewed yet.";
}

function say(words) {
  byId("message").firstElementChild.textContent = words;
  byId("message").hidden = false;
}

async function save() {
  await catchUp();
  if (!log.entries.size) return say("There is nothing to save yet. Confirm or correct an answer first.");
  const href = URL.createObjectURL(new Blob([reviewFile()], { type: "application/json" }));
  const name = [page.command, "review", typedName(), localTime().slice(0, 10)].filter(Boolean).join("-");
  h("a", { href, download: `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  if (document.querySelector(".draft")) say("Some answers or notes are marked “Not recorded yet”. They are not in the file.");
  await keep({ entries: [], inFile: [...log.entries.keys()] });
}

async function load(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error("It is too large to be a review.");
  const all = entriesIn(await file.arrayBuffer());
  const entries = all.filter(belongs);
  if (!entries.length) throw new Error(`It is a review of other patients${page.as_of && ", or for another trial"}.`);
  const counts = (entry) => patientsById.get(entry.patient).some((patient) => isCurrent(entry, patient));
  const fresh = entries.filter((entry) => !log.entries.has(entry.id));
  const other = fresh.find((entry) => entry.title !== page.title);
  const doubt =
    !entries.some(counts) ? `was made on other versions of these records${page.as_of && ", or for another day"}, so it may be about other people. Its answers would be shown, but not counted.`
    : other ? `was made for “${other.title}”. Its answers would count only where the criterion and the record are the same.`
    : "";
  if (fresh.length && doubt && !confirm(`${file.name} ${doubt} Load it?`)) throw new Error("Nothing has changed.");
  await keep({ entries: fresh, inFile: entries.map((entry) => entry.id) });
  const disputed = page.patients.flatMap((patient) => patient.reviews).filter((review) => review.disputed).length;
  const [stale, strays] = [fresh.filter((entry) => !counts(entry)).length, all.length - entries.length];
  return [
    `${file.name} added ${count(fresh.length, "change")} to the review.`,
    stale && `Shown but not counted, because the record${page.as_of && ", criterion or day"} differs: ${stale}.`,
    strays && `Left in that file, because they are about other patients${page.as_of && " or another trial"}: ${strays}.`,
    disputed && `Reviewers disagree on ${count(disputed, "answer")}.`,
  ].filter(Boolean).join(" ");
}

// An earlier page at this path may have kept entries about other patients. Those stay.
async function forget() {
  await catchUp();
  const open = unsaved();
  if (!confirm(`Remove the review from this browser?${open ? ` You will lose ${count(open, "change")} not yet saved to a file.` : ""}`)) return;
  const batches = (await session.store?.get({ all: true })) ?? [];
  const entries = batches.flatMap((batch) => batch.entries).filter((entry) => !belongs(entry));
  await session.store?.put({ entries, inFile: [] }, batches.map((batch) => batch.name));
  reset();
}
