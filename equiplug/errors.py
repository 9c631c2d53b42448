"""Faults in the user's input."""


class InputError(ValueError):
    """Names the file or argument. The command reports it in one line, without a traceback."""
