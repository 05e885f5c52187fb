"""Why a command stopped, and the exit code that says so. A wrong command line exits with 2."""

from typing import Any

FAILED = 1
UNREACHABLE = 3
INTERRUPTED = 130


class Failure(Exception):
    """`problem` is the service's problem document, or the like for a fault on this side."""

    exit_code = FAILED
    code = "command_failed"

    def __init__(self, detail: str, problem: dict[str, Any] | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.problem: dict[str, Any] = {"code": self.code} | (problem or {}) | {"detail": detail}
        self.status: int = self.problem.get("status", 0)


class Unreachable(Failure):
    exit_code = UNREACHABLE
    code = "unreachable"


class Interrupted(Failure):
    exit_code = INTERRUPTED
    code = "interrupted"
