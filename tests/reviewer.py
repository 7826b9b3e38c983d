"""Someone at a browser, who uses the agents' pages only through what they show."""

import json
import subprocess

from playwright.sync_api import expect


class Reviewer:
    def __init__(self, context, name, folder):
        self.name, self.folder = name, folder
        self.agrees, self.asked, self.faults = True, [], []
        self.tab = context.new_page()
        self.tab.on("dialog", self._reply)
        self.tab.on("pageerror", lambda error: self.faults.append(error))
        # The page's policy reports on the console whatever it refuses.
        self.tab.on("console", lambda said: self.faults.append(said.text))
        self.tab.on("request", lambda r: r.url.startswith("file:") or self.faults.append(r.url))
        self.sheet = self.tab.locator("article:visible")

    def _reply(self, dialog):
        self.asked.append(dialog.message or dialog.type)
        (dialog.accept if self.agrees else dialog.dismiss)()

    def visit(self, path=None):
        """With no path, reloads."""
        if path:
            self.tab.goto(path.as_uri())
        else:
            self.tab.reload()
        self.tab.wait_for_selector("body.ready")
        self.tab.get_by_label("Your name").fill(self.name)
        return self

    def press(self, name):
        self.tab.get_by_role("button", name=name).first.click()
        expect(self.tab.locator("#kept")).not_to_have_text("Recording…")

    def to_list(self):
        if (back := self.tab.get_by_role("link", name="All patients")).count():
            back.click()

    def open(self, patient):
        self.to_list()
        self.tab.locator("#patients").get_by_role("link", name=patient, exact=True).click()
        return self

    def answer(self, words=None, note="", *, on="the cause of death"):
        form = self.sheet.locator(f"form:has([aria-label='Note on {on}'])")
        if words:
            form.locator("select").select_option(label=words)
        form.locator("textarea").fill(note)
        form.locator("button").click()
        expect(self.tab.locator("#kept")).not_to_have_text("Recording…")
        return self

    def confirm_each(self, patients, question):
        """Down the list from its top. In one script, since a real click waits for two frames."""
        clicks = """([patients, question]) => {
          document.querySelector("#patients a").click();
          for (let n = 0; n < patients; n++) {
            document.querySelector(`.open [aria-label="Confirm ${question}"]`).click();
            [...document.querySelectorAll(".open nav a")].at(-1).click();
          }
        }"""
        self.tab.evaluate(clicks, [patients, question])

    def rows(self):
        """The list, as {patient: the words in their row}."""
        self.to_list()
        cells = "rows => rows.map(row => [row.cells[1].innerText, row.innerText])"
        rows = self.tab.locator("#patients tbody tr").evaluate_all(cells)
        return {patient: " ".join(words.split()) for patient, words in rows}

    def save(self):
        with self.tab.expect_download() as download:
            self.press("Save review")
        download.value.save_as(path := self.folder / download.value.suggested_filename)
        return path

    def saved_entries(self):
        return json.loads(self.save().read_text())["entries"]

    def load(self, *paths):
        """Gives what the page says of them."""
        with self.tab.expect_file_chooser() as chooser:
            self.press("Load a review")
        chooser.value.set_files(paths)
        said = self.tab.get_by_role("alert").inner_text()
        self.press("Close")
        return said

    def printed(self):
        """The words on each sheet of paper."""
        pdf = self.tab.pdf(format="A4")
        text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True)
        return [" ".join(sheet.split()) for sheet in text.stdout.decode().split("\f")[:-1]]
