"""How every client command reaches the service and shows its outcome."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from app.cli.arguments import flag_hints
from app.cli.failure import Failure, Interrupted
from app.cli.terminal import remark, say, say_json

if TYPE_CHECKING:
    from app.cli.client import Client


@contextmanager
def connected(as_json: bool) -> Iterator["Client"]:
    """Turns whatever goes wrong into one message and an exit code."""
    try:
        from app.cli.client import Client

        yield Client()
        return
    except Failure as error:
        failure = error
    except KeyboardInterrupt:
        failure = Interrupted("Interrupted.")
    except UnicodeEncodeError:
        failure = Failure("An argument, or the terminal, is not UTF-8. Set LANG=C.UTF-8.")
    except BrokenPipeError:
        raise  # Typer ends quietly, as `fitserve list jobs | head` should.
    except OSError as error:
        failure = Failure(f"{error.filename or 'A file'}: {error.strerror}.")
    if as_json:
        say_json(failure.problem)
    for line in (failure.detail, *flag_hints([failure.detail])):
        remark(line)
    raise typer.Exit(failure.exit_code)


def report(as_json: bool, document: object, lines: Iterable[str]) -> None:
    if as_json:
        say_json(document)
    else:
        say(*lines)
