"""Numbers on the command line."""

import argparse
import math
from collections.abc import Callable


def at_least(minimum: float, at_most: float = math.inf) -> Callable[[str], float]:
    """An argparse type for finite numbers of ``minimum``'s type."""

    def number(text: str) -> float:
        value = type(minimum)(text)
        if not minimum <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {minimum} and finite, not {text}")
        if value > at_most:
            raise argparse.ArgumentTypeError(f"must be at most {at_most}, not {text}")
        return value

    return number
