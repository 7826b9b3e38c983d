"""Reads a Word document as it stands, with its tracked changes accepted."""

import io
import re
import zipfile

import mammoth

from clingate_agents.records.limits import XML_BYTES
from clingate_agents.records.notes.markup import parse_xml, read_html
from clingate_agents.records.notes.note import Note, NoteError

_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_OBJECT = re.compile(r"word/(embeddings/|charts/chart|diagrams/data|af?chunk).*", re.IGNORECASE)
_PICTURE = re.compile(r".*\.(png|jpe?g|gif|tiff?|bmp|[ew]mf|svg|wdp|odttf)", re.IGNORECASE)


def read_docx(data: bytes) -> Note:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read(archive)
    except NoteError:
        raise
    except Exception:  # a damaged file raises many kinds, whose messages may quote it
        raise NoteError(
            "is not a Word document, is damaged, or needs a password. Save it again as DOCX."
        ) from None


def _read(archive: zipfile.ZipFile) -> Note:
    names = archive.namelist()
    unread = [name for name in names if _OBJECT.fullmatch(name)]
    kept = [name for name in names if not (_PICTURE.fullmatch(name) or _OBJECT.fullmatch(name))]
    if sum(archive.getinfo(name).file_size for name in kept) > XML_BYTES:
        raise NoteError(f"unpacks to more than {XML_BYTES:,} bytes of XML. Split it.")
    margins: dict[str, list[str]] = {"header": [], "footer": []}
    # The converter is given only what was measured and checked.
    with zipfile.ZipFile(checked := io.BytesIO(), "w") as copy:
        for name in kept:
            with archive.open(name) as part:
                content = part.read(archive.getinfo(name).file_size)
            if not name.endswith((".xml", ".rels")) or not content:
                continue
            root = parse_xml(content)
            copy.writestr(name, content)
            if margin := _MARGIN.fullmatch(name):
                margins[margin[1]] += (
                    "".join(run.text or " " for run in line.iter("{*}t", "{*}tab")).strip()
                    for line in root.iter("{*}p")
                )
    html = mammoth.convert_to_html(
        checked,
        convert_image=mammoth.images.img_element(lambda _: {}),
        ignore_empty_paragraphs=False,
        include_embedded_style_map=False,
        style_map="comment-reference => sup",
    ).value
    body = read_html(f'<div style="white-space: pre">{html}</div>')  # to keep its tabs
    header, footer = ("\n".join(dict.fromkeys(filter(None, each))) for each in margins.values())
    objects = (f"embedded files and charts ({len(unread)})",) if unread else ()
    return Note("\n\n".join(filter(None, [header, body.text, footer])), body.unread + objects)
