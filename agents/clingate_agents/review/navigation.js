// Moves between the list, a patient's sheet and a cited passage. The browser's Back follows.
// The address holds a patient's place in the file and never their id, since browsers keep it.
const place = {
  patient: null,
  citation: null,
  listScroll: 0,

  start(drawSheet, moved) {
    Object.assign(this, { drawSheet, moved });
    this.back = Object.assign(button("Back (Esc)", () => history.back()), { id: "back" });
    history.scrollRestoration = "manual";
    addEventListener("popstate", () => this.arrive());
    addEventListener("click", (event) => {
      const link = event.target.closest("a[href^='#']");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      // However many citations were followed, one step back returns to the last of them.
      history[this.citation ? "replaceState" : "pushState"](null, "", link.hash);
      this.arrive(link);
    });
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && this.citation && !event.repeat) history.back();
    });
    this.arrive();
  },

  arrive(link) {
    const target = byId(location.hash.slice(1));
    const many = page.patients.length > 1;
    const patient = many ? page.patients.find((each) => each.sheet.contains(target)) : page.patients[0];
    const [left, citation] = [this.patient, this.citation];
    if (!left) this.listScroll = scrollY;
    this.patient = patient ?? null;
    this.citation = null;
    this.back.remove();
    for (const mark of document.querySelectorAll(".cited")) mark.classList.remove("cited");
    if (patient !== left) {
      left?.sheet.classList.remove("open");
      patient?.sheet.classList.add("open");
      document.body.classList.toggle("reading", many && Boolean(patient));
      if (patient) this.open(patient, many);
      this.moved();
    }
    if (!patient && list.stale) list.draw();
    if (target?.matches("mark")) this.cite(target, link);
    else if (citation && !link && patient === left) citation.focus();
    else if (!patient && left && (!target || target.id === "list")) {
      scrollTo(0, this.listScroll);
      (left.link.isConnected ? left.link : byId("list")).focus();
    } else if (target && target !== patient?.sheet) {
      target.scrollIntoView();
      (target.querySelector(".review select") ?? target).focus({ preventScroll: true });
    }
  },

  // Previous and next follow the list as it was left, so that a review does not move them.
  open(patient, many) {
    this.drawSheet(patient);
    if (!many) return;
    const at = list.listed.indexOf(patient);
    const step = (other, words) => at >= 0 && other && h("a", { href: `#${other.sheet.id}` }, words);
    fill(
      patient.sheet.querySelector("nav"),
      h("a", { href: "#list" }, "All patients"),
      step(list.listed[at - 1], "Previous"),
      step(list.listed[at + 1], "Next"),
    );
    scrollTo(0, 0);
    patient.sheet.focus({ preventScroll: true });
  },

  // A passage that overlaps another is cut into pieces, each a mark. Its link says how many.
  cite(first, link) {
    const marks = [first];
    while (marks.length < Number(link?.dataset.pieces ?? 1)) marks.push(marks.at(-1).nextElementSibling);
    for (const mark of marks) mark.classList.add("cited");
    if (link) {
      this.citation = link;
      marks.at(-1).after(this.back);
    }
    const pane = first.closest("aside");
    pane.scrollTop += first.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
    first.scrollIntoView({ block: "nearest" });
    first.tabIndex = -1;
    first.focus({ preventScroll: true });
  },
};
