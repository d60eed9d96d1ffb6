"""Progress on standard error: a bar on a terminal, and a line now and then in a log file."""

import io
import sys
from typing import Any

from tqdm import tqdm

LOG_SECONDS = 10.0


class _Lines(io.TextIOBase):
    """Writes each state of a bar on a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


def progress_bar(**options: Any) -> tqdm:
    """A tqdm bar. `update(0)` shows a new description, if the last was shown long enough ago."""
    if sys.stderr.isatty():
        return tqdm(mininterval=1.0, miniters=0, **options)
    return tqdm(file=_Lines(), ascii=True, mininterval=LOG_SECONDS, miniters=0, **options)
