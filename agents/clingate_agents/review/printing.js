// Prints the open patient, or else the list and then everyone on it, in its order.
function startPrinting() {
  let listOnly = false;
  byId("print").onclick = () => print();
  byId("print-list").onclick = () => {
    listOnly = true;
    print();
  };
  addEventListener("afterprint", () => (listOnly = false));
  addEventListener("beforeprint", () => {
    // For the foot of each sheet of paper, since what follows a patient's sheet has no heading.
    document.documentElement.style.setProperty("--about", `"${CSS.escape(place.patient?.id ?? page.title)}"`);
    if (place.patient) return;
    const printed = new Set(listOnly ? [] : list.listed);
    for (const patient of page.patients) patient.sheet.classList.toggle("listed", printed.has(patient));
    printed.forEach(drawSheet);
    byId("list").after(...[...printed].map((patient) => patient.sheet));
  });
}
