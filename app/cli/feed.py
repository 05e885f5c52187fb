"""Teaches a model each row of an input once, whichever side crashes.

A batch goes into the checkpoint with its `Idempotency-Key` before it is sent, so a batch that got
no answer can be sent again. That is safe only while the service would still remember the key.
It forgets the oldest first, so asking after the key of the batch before settles that.
"""

import time
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from typing import Literal

from app.cli.batches import Batches, Position
from app.cli.checkpoint import Checkpoint
from app.cli.client import Client, Document, Query, new_key, path_of
from app.cli.failure import Failure, Unreachable
from app.cli.terminal import ShowProgress, remark

_NO_ROWS = b'{"rows": []}'
_NO_ROWS_OTHERWISE = b'{"rows":[]}'
_RETRY_SECONDS = 0.5


@dataclass
class Feed:
    client: Client
    model: str
    checkpoint: Checkpoint
    options: Query
    patience: float
    in_doubt: Literal["send", "skip"] | None
    learned: int = 0
    answer: Document = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def recover(self, resume: bool | None, is_pipe: bool) -> None:
        """Settle what an earlier run left, and decide where this one starts."""
        self._meet_model()
        checkpoint = self.checkpoint
        if is_pipe and resume is None and not checkpoint.finished:
            raise Failure(
                f'The last pipe into "{self.model}" stopped early. If this one sends the same rows '
                "from their start, add --resume. If it brings new rows, add --restart."
            )
        if checkpoint.body:
            self._deliver(maybe_sent=True)
        if resume is False or (is_pipe and not resume):
            checkpoint.position = Position()
        # Gives the first batch a key before it to ask after.
        key = new_key()
        self._answered(key, self._learn(key, _NO_ROWS))

    def run(self, batches: Batches, size: int | None, show: ShowProgress) -> Document:
        checkpoint = self.checkpoint
        if checkpoint.position.offset:
            batches.skip_to(checkpoint.position)
            remark("Going on after what was fed before. --restart would learn that again.")
        for body in batches:
            checkpoint.key, checkpoint.body, checkpoint.end = new_key(), body, batches.position
            checkpoint.finished = False
            checkpoint.save()
            try:
                self._deliver(maybe_sent=False)
            except Failure as error:
                if checkpoint.body:
                    raise
                raise self._located(error, batches.header) from error
            show(batches.position.offset / size if size else None, f"{self.learned:,} rows")
        checkpoint.finished = True
        checkpoint.save()
        return self.answer | {"learned": self.learned, "notes": list(self.notes)}

    def _meet_model(self) -> None:
        """Numbers are never given again, so an early one with a later date means a new model."""
        name, old = self.model.partition("@")[0], self.checkpoint
        versions = list(self.client.items(path_of("models", name, "versions")))
        if any(
            each["version"] <= old.version
            and datetime.fromisoformat(each["created_at"]) > datetime.fromisoformat(old.created_at)
            for each in versions
        ):
            self.checkpoint = Checkpoint(old.path)
        self.checkpoint.version = versions[0]["version"]
        self.checkpoint.created_at = versions[0]["created_at"]

    def _deliver(self, maybe_sent: bool) -> None:
        """Send the checkpoint's batch until it is learned or refused."""
        deadline = None
        while True:
            try:
                return self._send() if not maybe_sent or self._needs_sending() else self._skip()
            except Failure as error:
                is_silent = isinstance(error, Unreachable)
                if not is_silent and error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                if deadline is None:
                    deadline = time.monotonic() + self.patience
                    remark(f"The service is away or busy. Trying for {self.patience:g} seconds.")
                if time.monotonic() >= deadline:
                    raise
                maybe_sent |= is_silent
                time.sleep(_RETRY_SECONDS)

    def _send(self) -> None:
        checkpoint = self.checkpoint
        try:
            answer = self._learn(checkpoint.key, checkpoint.body)
        except Failure as error:
            if 400 <= error.status < 500 and error.status != HTTPStatus.TOO_MANY_REQUESTS:
                checkpoint.body = b""
                checkpoint.save()
            raise
        self.learned += answer["learned"]
        checkpoint.position, checkpoint.body = checkpoint.end, b""
        self._answered(checkpoint.key, answer)

    def _skip(self) -> None:
        self.checkpoint.position, self.checkpoint.body = self.checkpoint.end, b""
        key = new_key()
        self._answered(key, self._learn(key, _NO_ROWS))

    def _needs_sending(self) -> bool:
        checkpoint = self.checkpoint
        try:
            self._learn(checkpoint.last_key, _NO_ROWS_OTHERWISE)
        except Failure as error:
            # Only a key that is still remembered is refused for coming with another body.
            if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                return True
            raise
        gained = self._learn(None, _NO_ROWS)["examples_seen"] - checkpoint.examples_seen
        if gained and not self.in_doubt:
            raise Failure(
                f"Lines {checkpoint.position.lines + 1:,} to {checkpoint.end.lines:,} were sent "
                "but got no answer, and the service no longer remembers whether it learned them. "
                f"The model has gained {gained:,} examples since. "
                "Add --in-doubt skip if those include these lines, or else --in-doubt send."
            )
        return not gained or self.in_doubt == "send"

    def _learn(self, key: str | None, body: bytes) -> Document:
        path = path_of("models", self.model, "learn")
        return self.client.call("POST", path, key, params=self.options, content=body)

    def _answered(self, key: str, answer: Document) -> None:
        self.checkpoint.last_key, self.checkpoint.examples_seen = key, answer["examples_seen"]
        self.checkpoint.save()
        self.answer = answer
        self.notes |= dict.fromkeys(answer["notes"])

    def _located(self, error: Failure, header: bytes) -> Failure:
        """The service counts lines within the batch."""
        if not (lines := self.checkpoint.position.lines):
            return error
        shift = lines - header.count(b"\n")
        return Failure(
            f"{error.detail} (Add {shift:,} to that line or row to find it in the input.) "
            f"Lines up to {lines:,} were learned, and the feed will resume after them.",
            error.problem,
        )
