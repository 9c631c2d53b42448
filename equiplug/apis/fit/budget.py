"""Shows the progress of training, and ends it in time to validate within the budget."""

import sys
from collections.abc import Sequence
from time import monotonic
from typing import Any

from mmengine.hooks import Hook
from tqdm import tqdm

from ...datasets.formats.labels import LabelledImage
from ..predictor import Predictor
from .fingerprint import spread_evenly

#: The seconds that the report and the model file take, besides predicting.
REPORT_SECONDS = 3
#: Validation may take this share of the budget. Beyond it, fewer images are scored.
_VAL_SHARE = 0.25
#: By this share of the schedule the detector finds, and so refines, about as many boxes as it will.
_TIMED_AT = 0.5
_TIMED_IMAGES = 4


class Budget(Hook):
    """For a ``TimedTrainLoop``.

    Args:
        predictor: Of the same config. It is timed with the weights of the moment.
        start: When the command started, on ``time.monotonic``'s clock.
    """

    def __init__(
        self, predictor: Predictor, val: Sequence[LabelledImage], start: float, minutes: float
    ) -> None:
        self._predictor, self._start, self._seconds = predictor, start, 60 * minutes
        #: The images that there is time to score.
        self.val = val
        self._is_timed = False

    def before_train(self, runner: Any) -> None:
        loop = runner.train_loop
        # A resumed run gets the share of the budget that its schedule has left.
        self._deadline = self._start + self._seconds * (1 - loop.progress) - REPORT_SECONDS
        self._plan(loop, val_seconds=0)
        is_live = sys.stderr.isatty()  # A log file gets a line now and then.
        self._bar = tqdm(
            total=1,
            bar_format="Training {percentage:3.0f}%|{bar}| {desc}" + "\n" * (not is_live),
            mininterval=0.5 if is_live else 20,
            miniters=0,
        )

    def after_train_iter(self, runner: Any, **_: Any) -> None:
        loop = runner.train_loop
        if loop.progress >= _TIMED_AT and not self._is_timed:
            self._is_timed = True
            self._plan(loop, self._fit_validation(runner.model))
        left = tqdm.format_interval(max(self._deadline + REPORT_SECONDS - monotonic(), 0))
        loss = runner.message_hub.get_scalar("train/loss").mean(50)
        self._bar.set_description_str(f"{left} left, step {loop.iter + 1}, loss {loss:.2f}", False)
        self._bar.update(loop.progress - self._bar.n)

    def after_train(self, runner: Any) -> None:
        self._bar.close()

    def _plan(self, loop: Any, val_seconds: float) -> None:
        """However late it is, training gets half of its share of the budget."""
        least = self._seconds * (1 - loop.progress) / 2
        loop.finish_in(max(self._deadline - monotonic() - val_seconds, least))

    def _fit_validation(self, model: Any) -> float:
        """Times some images, keeps as many as there is time for, and returns their seconds."""
        self._predictor.detector.model.load_state_dict(model.state_dict())
        allowed, times = _VAL_SHARE * self._seconds, list[float]()
        for image in spread_evenly(self.val, _TIMED_IMAGES):
            if sum(times) < allowed / 20:
                times.append(self._time(image))
        # The first call also prepares the layers' filters.
        each = sum(times[1:] or times) / len(times[1:] or times)
        self.val = spread_evenly(self.val, max(int(allowed / each), 1))
        return each * len(self.val)

    def _time(self, image: LabelledImage) -> float:
        """Of a large image only one tile is timed."""
        start = monotonic()
        pixels = self._predictor.detector.read(image.path)
        decoded, count = monotonic(), 1

        def middle_tile(tiles: list) -> list:
            nonlocal count
            count = len(tiles)
            return [tiles[count // 2]]

        self._predictor.detect(pixels, middle_tile)
        return decoded - start + (monotonic() - decoded) * count
