"""A training loop whose length is a time, so that one config fits any device."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop

_NEVER = 2**31 - 1


@LOOPS.register_module()
class TimedTrainLoop(IterBasedTrainLoop):
    """Trains for ``minutes``, while the learning rate falls along a cosine, and then validates.

    Checkpoints record how much of the schedule is done, so a resumed run trains for the rest.

    Args:
        warmup: The number of steps over which the learning rate first rises.
    """

    def __init__(self, runner: Any, dataloader: Any, minutes: float, warmup: int = 30) -> None:
        if not 0 < minutes < math.inf:
            raise ValueError(f"minutes must be above 0, not {minutes}")
        if runner.param_schedulers:
            raise ValueError("TimedTrainLoop sets the learning rate, so remove param_scheduler")
        super().__init__(runner, dataloader, max_iters=_NEVER, val_interval=_NEVER)
        self.minutes, self.warmup = minutes, warmup
        #: The share of the schedule that is done.
        self.progress = 0.0

    def finish_in(self, seconds: float) -> None:
        """Fits the rest of the schedule into this time from now."""
        self.seconds_left, self._last_time = seconds, monotonic()

    def run(self) -> Any:
        self.progress = self.runner.message_hub.get_info("progress", 0.0)
        self.finish_in(60 * self.minutes * (1 - self.progress))
        if self.progress >= 1:
            self._max_iters = self._iter
        self._step_seconds = 0.0
        return super().run()

    def run_iter(self, data_batch: Sequence[dict]) -> None:
        self._advance()
        factor = (
            min((self._iter + 1) / self.warmup, 1) * (1 + math.cos(math.pi * self.progress)) / 2
        )
        for group in self.runner.optim_wrapper.param_groups:
            group["lr"] = factor * group.setdefault("initial_lr", group["lr"])
        super().run_iter(data_batch)

    def _advance(self) -> None:
        """Counts the time since the last step. Hooks know the last step by ``max_iters``."""
        now = monotonic()
        elapsed = [now - self._last_time]
        broadcast_object_list(elapsed)  # All processes must stop at the same step.
        (seconds,), self._last_time = elapsed, now
        share = seconds / self.seconds_left if seconds < self.seconds_left else 1
        self.progress = 1 - (1 - self.progress) * (1 - share)
        self.seconds_left -= seconds
        self.runner.message_hub.update_info("progress", self.progress)
        self._step_seconds += (seconds - self._step_seconds) / 10
        steps_left = math.ceil(self.seconds_left / max(self._step_seconds, 1e-3))
        self._max_iters = self._iter + 1 + (max(steps_left, 1) if self.progress < 1 else 0)
