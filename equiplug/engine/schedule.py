"""Makes a resumed run follow the schedule of today's config.

mmengine restores the schedulers as they were saved, so a run that is given more epochs would stay
at the rate with which its first schedule ended.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.runner import Runner

from ..errors import InputError

#: What a scheduler takes from its config. The rest of its state is its progress.
_SETTINGS = {"begin", "end", "base_values", "T_max", "total_steps"}
_SETTINGS |= {"milestones", "gamma", "eta_min"}
#: Below this share of its first value, a learning rate teaches nothing.
_SPENT = 1e-3


@contextmanager
def following_the_config(runner: Runner) -> Iterator[None]:
    """Around ``Runner.resume``. If the schedule changed, it runs the new one up to this step."""
    schedulers = runner.param_schedulers or []
    if not isinstance(schedulers, list) or not hasattr(runner.optim_wrapper, "optimizer"):
        yield  # there are several optimisers, or none has been built
        return
    groups = [dict(group) for group in runner.optim_wrapper.param_groups]
    states = [scheduler.state_dict() for scheduler in schedulers]
    yield
    pairs = list(zip(schedulers, states, strict=True))
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        for scheduler, state in pairs:  # past scores cannot be replayed
            scheduler.end = state["end"]
    elif not pairs or any(
        vars(old).get(key) != new.get(key) for old, new in pairs for key in _SETTINGS
    ):
        for group, fresh in zip(runner.optim_wrapper.param_groups, groups, strict=True):
            group.update(fresh)
        for scheduler, state in pairs:
            scheduler.load_state_dict(state)
        _replay(schedulers, runner.iter, runner.epoch)
    _refuse_spent_schedule(runner, schedulers)


def _replay(schedulers: list, iterations: int, epochs: int) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of")  # the optimiser does not step
        for step in range(1, iterations + 1):
            ends_epoch = step * epochs // iterations > (step - 1) * epochs // iterations
            for scheduler in sorted(schedulers, key=lambda scheduler: scheduler.by_epoch):
                if ends_epoch or not scheduler.by_epoch:
                    scheduler.step()


def _refuse_spent_schedule(runner: Runner, schedulers: list) -> None:
    longer = runner.max_iters > runner.message_hub.runtime_info.get("max_iters", runner.max_iters)
    ended = all(s.end <= (runner.epoch if s.by_epoch else runner.iter) for s in schedulers)
    group = max(runner.optim_wrapper.param_groups, key=lambda group: group["lr"])
    if longer and ended and group["lr"] < _SPENT * group.get("initial_lr", 0):
        raise InputError(
            f"param_scheduler has ended, so the added steps would train at a rate of "
            f"{group['lr']:.1e}: raise its end and T_max too, or leave them out"
        )
