// The list of patients: its tiles, filters and order. `listed` is what it shows now.
const list = {
  listed: page.patients,
  status: null,
  sort: null,
  descending: false,
  stale: true,

  start(view) {
    this.view = view;
    const filters = byId("filters");
    filters.oninput = () => this.draw();
    filters.onsubmit = (event) => event.preventDefault();
    filters.onreset = () => {
      this.status = null;
      setTimeout(() => this.draw()); // the fields are cleared after this event
    };
    this.tiles = Object.entries(view.statuses).map(([status, { tone }]) => {
      const choose = () => {
        this.status = this.status === status ? null : status;
        this.draw();
      };
      return Object.assign(button("", choose), { className: tone, value: status });
    });
    fill(byId("statuses"), this.tiles);
    this.headers = [...byId("patients").tHead.querySelectorAll("button")];
    this.sort = this.headers[0].value;
    for (const header of this.headers) {
      header.onclick = () => {
        this.descending = this.sort === header.value && !this.descending;
        this.sort = header.value;
        this.draw();
      };
    }
  },

  draw() {
    const { view } = this;
    const filters = Object.fromEntries(new FormData(byId("filters")));
    const sought = filters.search.trim().toLowerCase();
    view.prepare?.(filters);
    const passing = page.patients.filter((patient) => patient.id.toLowerCase().includes(sought) && view.passes(patient, filters));
    const key = (patient) => view.sorts[this.sort](patient, filters);
    const first = view.sorts[this.headers[0].value];
    const order = (a, b) => compare(key(a), key(b)) * (this.descending ? -1 : 1) || compare(first(a), first(b));
    this.listed = passing.filter((patient) => [null, patient.status].includes(this.status)).sort(order);
    for (const tile of this.tiles) {
      const { words, meaning } = view.statuses[tile.value];
      const n = passing.filter((patient) => patient.status === tile.value).length;
      fill(tile, h("b", {}, `${n.toLocaleString("en")} ${words.toLowerCase()}`), h("small", {}, meaning));
      tile.ariaPressed = tile.value === this.status;
      tile.hidden = !n && tile.value !== this.status;
    }
    for (const header of this.headers) {
      header.parentNode.ariaSort = header.value !== this.sort ? null : this.descending ? "descending" : "ascending";
    }
    const rows = document.createDocumentFragment();
    for (const patient of this.listed) rows.append(view.row(patient, filters));
    fill(byId("patients").tBodies[0], rows);
    byId("shown").textContent = this.describe(filters);
    this.stale = false;
  },

  // Printed too, so that a filtered list is not taken for the whole.
  describe(filters) {
    const chosen = [...byId("filters").querySelectorAll("select:enabled")].filter((select) => select.value);
    const words = [
      this.status && this.view.statuses[this.status].words,
      filters.search.trim() && `“${filters.search.trim()}”`,
      ...chosen.map((select) => select.selectedOptions[0].text),
    ].filter(Boolean);
    const all = count(page.patients.length, "patient");
    return words.length ? `${this.listed.length.toLocaleString("en")} of ${all}: ${words.join(" · ")}` : `All ${all}`;
  },
};

const names = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => (typeof a === "string" ? names.compare(a, b) : a - b);
const nameCell = (patient) => h("th", { scope: "row" }, patient.link);
