"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import os
from pathlib import Path
from typing import Annotated

import typer

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@cli.callback()
def fitserve() -> None:
    """Upload a table, train a classical model, serve it and keep it learning, over HTTP."""


@cli.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Address.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="Port.", show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="API processes.", show_default="1")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Folder for all data.", show_default="fitserve-data")
    ] = None,
) -> None:
    """Start the service. Every setting is also a FITSERVE_* variable."""
    from app.cli.serve import run_service

    given = {"HOST": host, "PORT": port, "WORKERS": workers, "DATA_DIR": data_dir}
    # Child processes read their settings from the environment.
    os.environ |= {
        f"FITSERVE_{key}": str(value) for key, value in given.items() if value is not None
    }
    run_service()


if __name__ == "__main__":
    cli()
