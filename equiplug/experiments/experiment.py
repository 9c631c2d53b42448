"""What the grid needs to know of an experiment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from mmengine import Config
from mmengine.runner import Runner

#: How many seeds each preset runs.
PRESETS = {"quick": 1, "full": 5}
#: For each model and value, the result of each seed.
Results = Mapping[str, Mapping[str, Sequence[dict]]]


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC):
    #: Those that it runs unless others are asked for.
    models: tuple[str, ...]
    #: What else it varies, and over which values.
    flag: str = ""
    values: tuple[str, ...] = ("",)
    #: Whether its runs need the machine to themselves.
    timed: ClassVar[bool] = False

    @property
    def choices(self) -> tuple[str, ...]:
        """Every model that it can run."""
        return self.models

    @abstractmethod
    def data_command(self, value: str, source: Path | None) -> list[str]:
        """The arguments of ``equiplug data``. Raises ``ValueError`` if it cannot have any."""

    @abstractmethod
    def config(self, model: str, value: str, preset: str, data_root: Path, options: dict) -> Config:
        """One run's config, with ``options`` as ``--cfg-options`` gives them."""

    @abstractmethod
    def measure(self, runner: Runner, folder: Path) -> dict:
        """Does one run, and returns what JSON can hold of it."""

    @abstractmethod
    def summarise(self, results: Results, folder: Path) -> str:
        """The tables, in Markdown. Any plot goes into ``folder``."""
