"""Keeps what the mm* packages print out of our own output."""

import contextlib
import io


def quietly() -> contextlib.AbstractContextManager:
    """Hides a runner's log, which still reaches its file, and remarks on optional imports."""
    return contextlib.redirect_stdout(io.StringIO())
