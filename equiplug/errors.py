"""Faults in the user's input."""

import re
import traceback


class InputError(ValueError):
    """Names the file or argument. The command reports it in one line, without a traceback."""


def describe(error: BaseException) -> str:
    """The error as one line, with its kind unless the message was written for the user."""
    text = str(error)
    if "Original Traceback" in text:  # a dataloader's worker passes on its whole traceback
        text = re.split(r"^(?=[\w.]+(?:Error|Exception)\b)", text, flags=re.M)[-1]
        text = text.removeprefix(f"{__name__}.{InputError.__name__}: ")
    elif not text:  # as from a bare assert
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        text = type(error).__name__ + "".join(f" in {x.name}: {x.line}" for x in frames)
    elif not isinstance(error, InputError | OSError):
        text = f"{type(error).__name__}: {text}"
    return " ".join(text.split())
