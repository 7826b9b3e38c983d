"""The key under which a browser keeps a page's review.

Every local file shares one browser store, and the store outlives the page. So the review is kept
encrypted, and its key is in the page alone.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from clingate_agents.private import write_private
from clingate_agents.records import Record

_KEY = re.compile(r'<body>\n<div id="review" data-key="[0-9a-f]{64}"')


def storage_key(title: str, records: Iterable[Record]) -> str:
    """The same for any page of these records, and not to be had without their text."""
    texts = sorted((record.id, [each.text for each in record.documents]) for record in records)
    return hashlib.sha256(json.dumps([title, texts]).encode()).hexdigest()


def write_page(path: Path, page: str) -> None:
    """A page takes the key of the one that it replaces, or that one's review would be lost."""
    if path.is_file() and (old := _KEY.search(path.read_text("utf-8", "replace"))):
        page = _KEY.sub(old[0], page, count=1)
    write_private(path, page)
