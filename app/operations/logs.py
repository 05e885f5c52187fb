"""One JSON object a line on standard error, with nothing that users sent.

The text of an exception, a warning or another library's message may quote a cell or a name, so
only its type and its place in the code are written.
"""

import logging
import sys
import threading
import traceback
import warnings
from contextvars import ContextVar
from typing import Any

from app.storage.encoding import timestamp, to_json

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)

_TRUSTED_LOGGERS = ("fitserve", "uvicorn.error")
logger = logging.getLogger("fitserve")


def log(level: int, message: str, **fields: object) -> None:
    logger.log(level, message, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        is_trusted = record.name in _TRUSTED_LOGGERS
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip() if is_trusted else f"Message from {record.name}",
            "at": None if is_trusted else f"{record.pathname}:{record.lineno}",
            "process": record.process,
            "request_id": request_id.get().decode() or None,
            "job_id": job_id.get(),
            **getattr(record, "fields", {}),
            "errors": _causes(record.exc_info[1]) if record.exc_info else None,
        }
        return to_json({key: value for key, value in line.items() if value is not None}).decode()


def _causes(error: BaseException | None) -> list[dict[str, Any]]:
    """The error, then those that led to it."""
    chain: dict[int, dict[str, Any]] = {}
    while error and id(error) not in chain:
        frames = traceback.walk_tb(error.__traceback__)
        code = error.errno if isinstance(error, OSError) else getattr(error, "sqlite_errorname", 0)
        chain[id(error)] = {
            "type": type(error).__qualname__,
            **({"code": code} if code else {}),
            "traceback": [
                f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
                for frame, line in frames
            ],
        }
        member = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = member or error.__cause__ or error.__context__
    return list(chain.values())


def configure_logs(level: str) -> None:
    """Also takes over the ways in which Python itself prints errors and warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _TRUSTED_LOGGERS:
        logging.getLogger(name).setLevel(level.upper())
    sys.excepthook = lambda _, error, __: _uncaught(error)
    sys.unraisablehook = lambda failure: _uncaught(failure.exc_value)
    threading.excepthook = lambda failure: _uncaught(failure.exc_value)
    warnings.showwarning = lambda _, category, filename, lineno, *rest: log(
        logging.WARNING, category.__name__, at=f"{filename}:{lineno}"
    )


def _uncaught(error: BaseException | None) -> None:
    logger.error("Uncaught error", exc_info=error)
