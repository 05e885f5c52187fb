"""The commands that open the stored data themselves, and call no service."""

import gc
import os
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()

DataDir = Annotated[
    Path | None, typer.Option(help="Folder for all data.", show_default="fitserve-data")
]


def configure(**settings: object) -> None:
    """Through the environment, which child processes read too."""
    os.environ |= {
        f"FITSERVE_{name.upper()}": str(value)
        for name, value in settings.items()
        if value is not None
    }


@commands.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Address.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(help="Port.", show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="API processes.", show_default="1")] = None,
    data_dir: DataDir = None,
) -> None:
    """Start the service. Every setting is also a FITSERVE_* variable."""
    # Nothing that loads now will die, and looking for it takes a tenth of the start.
    gc.disable()
    from app.cli.serve import run_service

    gc.freeze()
    gc.enable()
    configure(host=host, port=port, workers=workers, data_dir=data_dir)
    run_service()


@commands.command()
def worker(data_dir: DataDir = None) -> None:
    """Run jobs for a service, and answer no requests."""
    from app.cli.serve import run_worker

    configure(data_dir=data_dir)
    run_worker()


@commands.command()
def backup(file: Path, data_dir: DataDir = None) -> None:
    """Copy everything stored into one new file, while the service runs."""
    from app.backup.commands import run_backup

    configure(data_dir=data_dir)
    run_backup(file)


@commands.command()
def restore(file: Path, data_dir: DataDir = None) -> None:
    """Fill a new data folder or database from a backup."""
    from app.backup.commands import run_restore

    configure(data_dir=data_dir)
    run_restore(file)


@commands.command()
def move(folder: Path, data_dir: DataDir = None) -> None:
    """Copy a stopped SQLite installation to the configured database and storage."""
    from app.backup.commands import run_move

    configure(data_dir=data_dir)
    run_move(folder)
