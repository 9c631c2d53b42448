"""What the grid needs to know of an experiment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from mmengine import Config
from mmengine.runner import Runner

#: How many seeds each preset runs. "wide" trains the papers' own networks for a short time.
PRESETS = {"quick": 1, "wide": 1, "full": 5}
#: For each model and value, the result of each seed.
Results = Mapping[str, Mapping[str, Sequence[dict]]]


@dataclass(frozen=True, kw_only=True)
class Experiment(ABC):
    #: The models that it runs by default.
    models: tuple[str, ...]
    #: The name of the setting that it varies besides the model, and that setting's values.
    flag: str = ""
    values: tuple[str, ...] = ("",)
    #: Whether its runs are timed, and so must not share the machine.
    timed: ClassVar[bool] = False

    @property
    def choices(self) -> tuple[str, ...]:
        """Every model that it can run."""
        return self.models

    @abstractmethod
    def data_command(self, value: str, source: Path | None) -> list[str]:
        """Returns the arguments of ``equiplug data``, or raises ``ValueError`` for bad input."""

    @abstractmethod
    def config(self, model: str, value: str, preset: str, data_root: Path, options: dict) -> Config:
        """Returns one run's config, with the ``options`` of ``--cfg-options`` applied."""

    @abstractmethod
    def measure(self, runner: Runner, folder: Path) -> dict:
        """Does one run, and returns its results as a dict that JSON can hold."""

    @abstractmethod
    def summarise(self, results: Results, folder: Path) -> str:
        """Returns the tables in Markdown, and writes any plot into ``folder``."""
