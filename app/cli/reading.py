"""The commands for text in images."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.arguments import AsJson, Fields, Model, request_of
from app.cli.failure import Failure
from app.cli.running import connected, report
from app.cli.terminal import remark, spelled, table

if TYPE_CHECKING:
    from app.cli.client import Client, Document

commands = typer.Typer()

_LABELLED = "A zip or folder of images with a table of labels."


def _paths(flag: str, meaning: str) -> Any:
    return typer.Option(flag, exists=True, help=f"{meaning} May be repeated.")


@commands.command()
def read(
    model: Model,
    image: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, allow_dash=True, help="PNG, JPEG or WebP; - is a pipe."
        ),
    ],
    crop: Annotated[bool, typer.Option("--crop", help="The image is one line of text.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw each stage in a .png or .svg.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the text in an image. --json adds boxes and confidences."""
    from app.cli.actions import opened
    from app.cli.client import path_of

    if plot and plot.suffix.lower() not in (".png", ".svg"):
        raise typer.BadParameter("The name of the plot ends in .png or .svg.")
    with connected(as_json) as client, opened(image) as file:
        content, query = file.read(), {"crop": crop}
        found = client.call("POST", path_of("models", model, "read"), params=query, content=content)
        if plot:
            path, drawing = path_of("models", model, "plots/stages"), plot.suffix[1:].lower()
            chunks = client.stream(
                "POST", path, params=query | {"format": drawing}, content=content
            )
            plot.write_bytes(b"".join(chunks))
        report(as_json, found, found["text"].splitlines())


@commands.command()
def train_reader(
    model: Annotated[str, typer.Argument(help="Its name.")],
    fonts: Annotated[list[Path] | None, _paths("--font", "A .ttf or .otf file.")] = None,
    alphabet: Annotated[str | None, typer.Option(help="By default, letters and digits.")] = None,
    word_list: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Words to prefer.")
    ] = None,
    backgrounds: Annotated[
        list[Path] | None, _paths("--background", "A photo without text, or a zip or folder.")
    ] = None,
    labelled: Annotated[list[Path] | None, _paths("--labelled", _LABELLED)] = None,
    seconds: Annotated[float | None, typer.Option(help="The time to train for.")] = None,
    fields: Fields = None,
    as_json: AsJson = False,
) -> None:
    """Train a reader of text in images, from fonts."""
    request: Document = {"model": model, "alphabet": alphabet, "seconds": seconds}
    with connected(as_json) as client, ExitStack() as tidying:
        listed = {"fonts": fonts, "backgrounds": backgrounds, "labelled": labelled}
        for field, paths in listed.items():
            request[field] = [_lend(client, path, tidying) for path in paths or []]
        request["word_list"] = word_list and _lend(client, word_list, tidying)
        given = {
            field: value for field, value in request.items() if value is not None and value != []
        }
        result = client.run_job("ocr", given | request_of(None, None, fields), "Training")
        report(as_json, result, _training(result))


@commands.command()
def evaluate_reader(
    model: Model,
    labelled: Annotated[Path, typer.Argument(exists=True, help=_LABELLED)],
    ignore: Annotated[
        list[str] | None, typer.Option(help="case, punctuation or spaces. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a reader on labelled images, and say which stage to improve."""
    with connected(as_json) as client, ExitStack() as tidying:
        files = [_lend(client, labelled, tidying)]
        request = {"model": model, "labelled": files, "ignore": ignore or []}
        result = client.run_job("ocr_evaluate", request, "Evaluating")
        report(as_json, result, _evaluation(result))


def _lend(client: "Client", path: Path, tidying: ExitStack) -> str:
    """Upload a file for as long as the command runs, and give its id."""
    from app.cli.actions import name_of

    def discard() -> None:
        with suppress(Failure):
            client.call("DELETE", f"/v1/files/{stored['id']}")

    content = _zipped(path) if path.is_dir() else path.read_bytes()
    stored = client.call("POST", "/v1/files", params={"name": name_of(path)}, content=content)
    tidying.callback(discard)
    for note in stored["notes"]:
        remark(note)
    return str(stored["id"])


def _zipped(folder: Path) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if not any(part.startswith(".") for part in name.parts):
                archive.write(path, name)
    return file.getvalue()


def _training(result: "Document") -> Iterator[str]:
    from app.cli.reports import notes

    reference = f"{result['model']}@{result['version']}"
    yield f"Trained {reference}. On synthetic text that it did not learn from:"
    yield from _scores(result["metrics"]["validation"])
    yield from notes(result)
    yield from ("", f"Next: fitserve read {reference} photo.jpg")


def _evaluation(result: "Document") -> Iterator[str]:
    from app.cli.reports import notes

    yield f"Words labelled: {result['words']:,}. Images: {result['images']:,}."
    yield from _scores(result["metrics"])
    if stages := result.get("stages"):
        rows = [[each["stage"], each["score_if_perfect"], each["gain"]] for each in stages]
        yield from ("", *table(["Made perfect", "Word accuracy", "Gain"], rows))
    yield from notes(result)


def _scores(metrics: "Document") -> list[str]:
    return [f"  {name.replace('_', ' ')}: {spelled(value)}" for name, value in metrics.items()]
