"""Holds images out for validation, so that none of them has a near twin in training."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from ..errors import InputError
from .formats.labels import LabelledImage
from .related import Run, each_alone, find_copies, find_runs

SHARE, MOST_IMAGES = 0.2, 300
#: To keep a run of frames whole, the held-out part may be this much smaller or larger than planned.
_LEAST, _MOST = 0.6, 1.7
#: Each cut in a run leaves two neighbours on different sides, so few runs are cut.
_MOST_RUNS_TO_CUT = 4


def hold_out(images: list[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage], str]:
    """The images to train on, those to validate on, and a phrase that says how they were chosen.

    Every class stays in training. The result does not depend on the order of ``images``.
    """
    if len(images) < 2:
        raise InputError("at least two labelled images are needed: one to train on, one to score")
    images = sorted(images, key=lambda image: str(image.path))
    paths = [image.path for image in images]
    classes = [{n for n, skip in zip(x.names, x.ignored, strict=True) if not skip} for x in images]
    copies = find_copies(paths)
    choice = _Choice(classes)
    choice.choose(list(find_runs(copies, choice.limit)))
    # With few sources, as with the tiles of one photograph, copies cannot all stay together.
    if not choice.is_usable() and len(copies) < len(images):
        choice = _Choice(classes)
        choice.choose(list(find_runs(each_alone(paths), choice.limit)))
    if not choice.is_usable():
        raise InputError(
            f"none of the {len(images)} images can be held out, because each one with objects is "
            "the only one to show a class. Label more images, or give a validation set"
        )
    train = [image for index, image in enumerate(images) if index not in choice.held]
    val = [images[index] for index in sorted(choice.held)]
    return train, val, _describe(choice, [source.members for source in copies])


class _Choice:
    """The indices of the images that are held out so far."""

    def __init__(self, classes: Sequence[set[str]]) -> None:
        self.classes, self.held, self.runs = classes, set[int](), list[Run]()
        self.target = min(max(round(SHARE * len(classes)), 1), MOST_IMAGES)
        self.limit = min(round(_MOST * self.target), round(1.1 * MOST_IMAGES), len(classes) // 2)
        #: For each class, how many images show it, and how many of those are held out.
        self.total, self.shown = Counter(chain.from_iterable(classes)), Counter[str]()

    def choose(self, runs: list[Run]) -> None:
        random.Random(0).shuffle(runs)
        self.runs = runs
        self._cover_classes()
        for run in runs:
            if len(self.held) < self.target:
                self._take(chain(*run), round(1.1 * self.target))
        for run in runs:
            if len(self.held) < _LEAST * self.target:
                self._take(chain(*run), self.limit)
        if len(self.held) < _LEAST * self.target or len(self._cut_runs()) == len(runs):
            self._take_ends()
        for group in chain(*runs):
            if not self.is_usable():
                self._take(group, min(len(self.classes) // 2, MOST_IMAGES), most_of_class=1)

    def is_usable(self) -> bool:
        return bool(self.shown if self.total else self.held)

    def missing(self) -> list[str]:
        """The classes that are not held out, rarest first."""
        return sorted(self.total.keys() - self.shown.keys(), key=lambda x: (self.total[x], x))

    def _take(self, indices: Iterable[int], limit: int, most_of_class: float = 0.5) -> bool:
        """Holds the images out, unless that passes ``limit`` or leaves too few of a class."""
        new = set(indices) - self.held
        if len(self.held) + len(new) > limit:
            return False
        shown = Counter(name for index in new for name in self.classes[index])
        for name, count in shown.items():
            if self.shown[name] + count > min(
                most_of_class * self.total[name], self.total[name] - 1
            ):
                return False
        self.held |= new
        self.shown.update(shown)
        return True

    def _cover_classes(self) -> None:
        """For each class, a whole run that shows it, or else its last frames in a run."""
        places = defaultdict[str, dict[int, int]](dict)
        for number, run in enumerate(self.runs):
            for place, group in enumerate(run):
                for name in set().union(*(self.classes[index] for index in group)):
                    places[name][number] = place
        wanted = [name for name in self.missing() if self.total[name] > 1]
        for name in wanted:
            for limit in (self.target, self.limit):
                for number in places[name]:
                    if name not in self.shown:
                        self._take(chain(*self.runs[number]), limit)
            for number, last in places[name].items():
                if name in self.shown:
                    break
                count = min(self.target // len(wanted), round(SHARE * self.total[name]))
                self._take_backwards(self.runs[number][: last + 1], max(count, 1), skip=False)

    def _take_ends(self) -> None:
        """Fills up from the ends of the runs that are cut already, and of the longest others."""
        open_runs = [run for run in self.runs if not self.held.issuperset(chain(*run))]
        open_runs.sort(key=lambda run: (self.held.isdisjoint(chain(*run)), -len(run)))
        count = max(min(len(open_runs), _MOST_RUNS_TO_CUT), len(self._cut_runs()))
        for number, run in enumerate(open_runs):
            missing = self.target - len(self.held)
            self._take_backwards(run, -(-missing // max(count - number, 1)), skip=True)

    def _take_backwards(self, run: Run, count: int, skip: bool) -> None:
        goal = len(self.held) + count
        for group in reversed(run):
            if len(self.held) >= goal or not (self._take(group, self.limit) or skip):
                return

    def _cut_runs(self) -> list[Run]:
        return [run for run in self.runs if self.is_cut(chain(*run))]

    def is_cut(self, indices: Iterable[int]) -> bool:
        return len({index in self.held for index in indices}) > 1


def _describe(choice: _Choice, copies: Sequence[list[int]]) -> str:
    phrase = f"held out of the {len(choice.classes)}"
    cuts = sum(choice.is_cut(chain(*pair)) for run in choice.runs for pair in pairwise(run))
    if cuts:
        phrase += f", in runs of consecutive names that meet training images at {cuts} "
        phrase += "place" if cuts == 1 else "places"
    elif any(len(run) > 1 for run in choice.runs):
        phrase += ", with each run of related names on one side"
    if any(map(choice.is_cut, copies)):
        phrase += "; copies or tiles of one source had to go to both sides, so scores will flatter"
    elif grouped := sum(len(group) for group in copies if len(group) > 1):
        phrase += f"; {grouped} copies and tiles stay with the others of their source"
    if missing := choice.missing():
        phrase += f"; {', '.join(missing[:5])}{' and more' * (len(missing) > 5)} cannot be scored"
    return phrase
