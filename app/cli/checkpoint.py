"""How far a feed has come, on disk: a line of JSON, then the body of any batch in flight."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

from app.cli.batches import Position
from app.cli.failure import Failure


@dataclass
class Checkpoint:
    path: Path
    # One version of the model and when it was made, to tell it from a later model of that name.
    version: int = 0
    created_at: str = ""
    position: Position = field(default_factory=Position)
    finished: bool = True
    # The last request that was answered.
    last_key: str = ""
    examples_seen: int = 0
    # The batch that may or may not have been learned.
    key: str = ""
    end: Position = field(default_factory=Position)
    body: bytes = b""

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls(path)
        line, _, body = path.read_bytes().partition(b"\n")
        try:
            fields = json.loads(line)
            positions = {name: Position(*fields[name]) for name in ("position", "end")}
            return cls(path, body=body, **fields | positions)
        except (ValueError, TypeError, KeyError) as error:
            raise Failure(f"{path} is not a checkpoint. Name another with --checkpoint.") from error

    def save(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name not in ("path", "body")}
        draft = self.path.with_name(f"{self.path.name}.new")
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps(fields).encode() + b"\n" + self.body)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        folder = os.open(self.path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


def default_path(*identity: str) -> Path:
    folder = user_state_path("fitserve") / "feeds"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


@contextmanager
def held(path: Path) -> Iterator[Checkpoint]:
    with path.with_name(f"{path.name}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(
                "This feed is already running. For a second pipe into one model, "
                "give each its own --checkpoint."
            ) from None
        yield Checkpoint.load(path)
