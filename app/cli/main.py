"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import local
from app.cli import reading as readers
from app.cli.arguments import (
    Algorithm,
    AsJson,
    Fields,
    Model,
    Reading,
    Source,
    Target,
    pairs,
    request_of,
)
from app.cli.keys import keys
from app.cli.running import connected, report
from app.cli.terminal import progress_bar, remark, say

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog="Client commands call the service at FITSERVE_URL, by default http://127.0.0.1:8000, "
    "with the key in FITSERVE_API_KEY if it needs one.",
)
cli.add_typer(local.commands)
cli.add_typer(readers.commands)
cli.add_typer(keys, name="keys")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"fitserve {version('fitserve')}")
        raise typer.Exit


@cli.callback()
def fitserve(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Upload a table, train a classical model, serve it and keep it learning, over HTTP."""


@cli.command()
def train(
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="A table, - for a pipe, or a stored dataset.")
    ],
    target: Target = None,
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="Its name. By default, the file's.")
    ] = None,
    algorithm: Algorithm = None,
    features: Annotated[str | None, typer.Option(help="Columns to use, with commas.")] = None,
    fields: Fields = None,
    reading: Reading = None,
    as_json: AsJson = False,
) -> None:
    """Upload a table, train a model on it and report."""
    from app.cli import actions

    request = {"model": model or actions.name_of(source)} | request_of(target, algorithm, fields)
    if features:
        request["features"] = [name.strip() for name in features.split(",")]
    with connected(as_json) as client:
        if source.exists() or source == actions.STANDARD_STREAM:
            result = actions.train_on_file(client, source, pairs(reading), request)
        else:
            request["dataset"] = actions.stored(client, source)
            if reading:
                raise typer.BadParameter("A stored dataset is already read. --read needs the file.")
            result = actions.train(client, request)
        report(as_json, result, actions.training_report(client, result))


@cli.command()
def predict(
    model: Model,
    source: Source,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .csv or .parquet file; - prints CSV.")
    ] = Path("-"),
    reading: Reading = None,
    as_json: AsJson = False,
) -> None:
    """Write a table's rows with a model's answers added."""
    from app.cli import actions, reports

    printing = output == actions.STANDARD_STREAM
    if printing and as_json:
        raise typer.BadParameter("--json describes the result, so the rows need an --output.")
    if not printing and output.suffix.lower() not in (".csv", ".parquet"):
        raise typer.BadParameter("The name of the output ends in .csv or .parquet.")
    if not output.parent.is_dir():
        raise typer.BadParameter("The folder of the output does not exist.")
    with connected(as_json) as client:
        result = actions.predict(client, model, source, pairs(reading), output)
        if printing:
            for line in filter(None, reports.notes(result)):
                remark(line)
        else:
            done = f"Wrote {reports.counted_rows(result['rows'])} to {output}."
            report(as_json, result, [done, *reports.notes(result)])


@cli.command()
def feed(
    model: Model,
    source: Source = Path("-"),
    target: Target = None,
    algorithm: Algorithm = None,
    fields: Fields = None,
    reading: Reading = None,
    resume: Annotated[
        bool | None,
        typer.Option("--resume/--restart", help="Skip what was fed before, or learn it all."),
    ] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Where to keep the place.")] = None,
    batch_bytes: Annotated[int, typer.Option(min=1, help="Size of one request.")] = 2**21,
    patience: Annotated[float, typer.Option(min=0, help="Seconds to wait for the service.")] = 60,
    in_doubt: Annotated[
        Literal["send", "skip"] | None,
        typer.Option(help="For a batch whose fate the service has forgotten."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Teach a model the rows of a file or a pipe, each once.

    After a crash, run it again. --algorithm, --target and --set make the model if there is none.
    """
    from app.cli import actions, reports
    from app.cli.batches import Batches
    from app.cli.checkpoint import default_path, held
    from app.cli.client import size_of
    from app.cli.feed import Feed

    request, options = request_of(target, algorithm, fields), pairs(reading)
    with connected(as_json) as client, actions.opened(source) as file:
        actions.create_if_absent(client, model, request)
        is_pipe = source == actions.STANDARD_STREAM or not source.is_file()
        origin = "-" if is_pipe else str(source.resolve())
        path = checkpoint or default_path(client.identity, model, origin)
        with held(path) as place, progress_bar("Feeding") as show:
            feeder = Feed(client, model, place, options, patience, in_doubt)
            feeder.recover(resume, is_pipe)
            skip = dict(options).get("skip", "")
            batches = Batches(file, batch_bytes, int(skip) if skip.isdecimal() else 0)
            result = feeder.run(batches, size_of(file), show)
        report(as_json, result, reports.feeding(result))


@cli.command()
def diagnose(
    model: Model,
    apply: Annotated[
        int | None, typer.Option(min=1, metavar="NUMBER", help="Train on this advice; 1 is best.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say why a model falls short, and what to try."""
    from app.cli import actions, reports

    with connected(as_json) as client:
        result = client.run_job("diagnose", {"model": model}, "Diagnosing")
        lines = list(reports.diagnosis(result))
        if apply and apply <= len(result["advice"]):
            result["applied"] = actions.train(client, result["advice"][apply - 1]["request"])
            lines += ["", *actions.training_report(client, result["applied"])]
        elif apply:
            lines += ["", f"There is no advice {apply}, so nothing was trained."]
        elif result["advice"]:
            lines += ["", f"Next: fitserve diagnose {model} --apply 1"]
        report(as_json, result, lines)


@cli.command()
def upload(
    source: Source,
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    reading: Reading = None,
    as_json: AsJson = False,
) -> None:
    """Store a table as a dataset, and show how it was read."""
    from app.cli import actions, reports

    with connected(as_json) as client:
        dataset = actions.upload(client, source, name or actions.name_of(source), pairs(reading))
        report(as_json, dataset, reports.dataset(dataset))


@cli.command("list")
def list_items(
    kind: Literal["datasets", "models", "versions", "jobs", "algorithms"],
    model: Annotated[str | None, typer.Argument(help="Whose versions.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List datasets, models, versions, jobs or algorithms."""
    from app.cli import reports
    from app.cli.client import path_of

    if (kind == "versions") != bool(model):
        raise typer.BadParameter("Name a model to list its versions, and only then.")
    with connected(as_json) as client:
        path = path_of("models", model, kind) if model else f"/v1/{kind}"
        items = list(islice(client.items(path), limit))
        report(as_json, {"items": items}, reports.listing(kind, items))


@cli.command()
def delete(
    kind: Literal["dataset", "model"],
    name: Annotated[str, typer.Argument(help="A model's name@3 deletes only that version.")],
    force: Annotated[bool, typer.Option("--force", help="Even if an alias points at it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a dataset, a model or one version."""
    from app.cli.client import path_of

    with connected(as_json) as client:
        client.call("DELETE", path_of(f"{kind}s", name), params={"force": True} if force else {})
        report(as_json, {"deleted": kind, "name": name}, [f"Deleted {kind} {name}."])


@cli.command()
def cancel(job: str, as_json: AsJson = False) -> None:
    """Stop a job, by its id."""
    from app.cli.client import path_of

    with connected(as_json) as client:
        ended = client.call("POST", path_of("jobs", job, "cancel"))
        report(as_json, ended, [f"Job {job}: {ended['status']}."])


if __name__ == "__main__":
    cli()
