"""How large a file may be, and how large it may become once it is unpacked."""

from pathlib import Path

from clingate_agents.records.record import RecordError
from clingate_text.rows import MAX_BYTES, is_csv, is_json

_MIB = 1 << 20
TEXT_BYTES = 16 * _MIB
DOCUMENT_BYTES = 128 * _MIB
# A tree in memory is many times the size of its XML.
XML_BYTES = 32 * _MIB
PAGES = 2000


def limit_for(path: Path) -> int:
    if is_json(path) or is_csv(path):
        return MAX_BYTES
    limits = {
        ".pdf": DOCUMENT_BYTES,
        ".docx": DOCUMENT_BYTES,
    }
    limits |= dict.fromkeys((".xml", ".cda", ".ccd", ".ccda"), XML_BYTES)
    return limits.get(path.suffix.lower(), TEXT_BYTES)


def check_size(path: Path, limit: int) -> None:
    """Reads nothing. A file that cannot be opened is left for its reader to report."""
    if path.is_file() and (size := path.stat().st_size) > limit:
        raise RecordError(f"{path} has {size:,} bytes; the limit is {limit:,}. Split it.")
