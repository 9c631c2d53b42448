class UsageError(Exception):
    """A fault in the user's input, reported in one line and without a traceback."""
