"""`fitserve keys`. All but `recover` call the service, with an admin key."""

from typing import Annotated

import typer

from app.cli.arguments import AsJson
from app.cli.local import DataDir, configure
from app.cli.running import connected, report
from app.cli.terminal import remark, say, table

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)

_SHOWN_ONCE = "This key is shown only once. Commands take it from FITSERVE_API_KEY."


@keys.command()
def create(
    name: Annotated[str, typer.Argument(help="Who will hold it.")],
    scopes: Annotated[
        list[str], typer.Option("--scope", "-s", help="predict, learn, train or admin. Repeatable.")
    ],
    models: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="Only for this model. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it."""
    with connected(as_json) as client:
        request = {"name": name, "scopes": scopes, "models": models}
        made = client.call("POST", "/v1/keys", json=request)
        report(as_json, made, [made["key"]])
        remark(f"Its id is {made['id']}. {_SHOWN_ONCE}")


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys, newest first."""
    with connected(as_json) as client:
        items = list(client.items("/v1/keys"))
        rows = [[key["id"], key["name"], key["scopes"], key["models"] or "(all)"] for key in items]
        report(as_json, {"items": items}, table(["id", "name", "scopes", "models"], rows))


@keys.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Stop a key from working, at once."""
    from app.cli.client import path_of

    with connected(as_json) as client:
        client.call("DELETE", path_of("keys", key_id))
        report(as_json, {"revoked": key_id}, [f"Revoked key {key_id}."])


@keys.command()
def recover(data_dir: DataDir = None) -> None:
    """Make an admin key with no other key, as the owner of the stored data."""
    from app.cli.recovery import new_admin_key

    configure(data_dir=data_dir)
    say(new_admin_key())
    remark(f"{_SHOWN_ONCE} Revoke the one that was lost.")
