"""The folder that ``fit`` writes, in which nothing that cost work is ever replaced."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from ...datasets.formats.files import OUTPUT_MARK
from ...engine.runner import latest_checkpoint
from ...errors import InputError
from ...staging import write_text


class RunFolder:
    """Making it refuses a folder with a finished run, with another run, or with other files.

    Args:
        identity: The arguments and the data, which a run must share with the one that it resumes.
    """

    def __init__(self, path: Path, identity: dict) -> None:
        self.path, self._identity = path.resolve(), identity
        self.config, self.model = self.path / "config.py", self.path / "model.safetensors"
        self.work_dir, self._mark = self.path / "checkpoints", self.path / OUTPUT_MARK
        self.cache = self.work_dir / "image-cache"
        if self.model.exists():
            raise InputError(
                f"{path} holds a finished run. Choose another --out; "
                f"--from {path / self.model.name} would go on from its weights"
            )
        earlier = json.loads(self._mark.read_bytes() or "{}") if self._mark.is_file() else {}
        if not earlier and path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
            raise InputError(f"{path} holds other files; choose an empty or a new --out")
        self.checkpoint = latest_checkpoint(self.work_dir)
        is_edited = self.config.is_file() and _digest(self.config.read_bytes()) != earlier["config"]
        #: Whether the config that is there stays, with any edits that the user made to it.
        self.keeps_config = bool(self.checkpoint) or is_edited
        changed = [key for key in identity if earlier.get("identity", {}).get(key) != identity[key]]
        if self.keeps_config and changed:
            held = "an unfinished run" if self.checkpoint else "an edited config.py"
            raise InputError(f"{path} holds {held} with other {changed[0]}; choose another --out")

    def write(self, files: Mapping[str, str]) -> None:
        """Writes the config and the files that it reads."""
        self.path.mkdir(parents=True, exist_ok=True)
        mark = dict(identity=self._identity, config=_digest(files[self.config.name].encode()))
        self.config.unlink(missing_ok=True)
        write_text(self._mark, json.dumps(mark))
        for name, text in files.items():
            write_text(self.path / name, text)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
