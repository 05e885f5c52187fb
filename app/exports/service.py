"""A stored version to a file, and a bundle to a new version."""

from importlib.util import find_spec
from typing import Any

from sqlalchemy import update

from app.errors import FitserveError
from app.exports.bundle import FORMAT, Bundle, Document, Manifest
from app.exports.opening import Learning, open_bundle
from app.ml.stored import intact
from app.models import service as models
from app.models.references import Version
from app.online import journal
from app.storage.database import bare
from app.storage.schema import versions
from app.storage.store import Store
from app.storage.sweep import adding
from app.web.idempotency import RequestKey, once

# What only the instance that holds a version may say of it.
_LOCAL_FIELDS = {"name", "version", "live", "aliases", "created_at", "summary"}


class ExtraNeeded(FitserveError):
    status = 501
    code = "extra_needed"


def onnx_of(store: Store, version: Version) -> bytes:
    if find_spec("onnx") is None:
        raise ExtraNeeded('Export to ONNX needs an extra: pip install ".[onnx]".')
    from app.ml.onnx.export import to_onnx
    from app.ml.onnx.graph import NotExportable

    if version.online:
        raise NotExportable(f'"{version.model}@{version.number}" learned online, and so')
    return to_onnx(models.load(store, version), version.algorithm)


def bundle_of(store: Store, version: Version) -> bytes:
    with store.database.read() as connection:
        stored = models.contents_of(connection, version, "document", "summary", "history")
    document, state = stored.document, None
    if version.online:
        replica = journal.Replicas(store).current(version)
        document |= replica.state.read(replica.model.outline)
        state = replica.state.whole().encode()
    manifest = Manifest(
        format=FORMAT,
        model=version.model,
        version=version.number,
        live=version.live,
        document=Document.model_validate(document),
        summary=stored.summary,
        history=stored.history,
    )
    return Bundle(manifest, intact(models.read_content(store, version)), state).pack()


def import_bundle(store: Store, name: str, packed: bytes, key: RequestKey | None) -> dict[str, Any]:
    bundle, model = open_bundle(packed)
    manifest = bundle.manifest
    document = manifest.document.model_dump(exclude=_LOCAL_FIELDS, exclude_unset=True)
    document["imported_from"] = f"{manifest.model}@{manifest.version}"
    content = models.stage(store, bundle.content)

    def add() -> dict[str, Any]:
        online = isinstance(model, Learning)
        version, _ = models.add_version(
            connection, name, document, manifest.summary, manifest.history, content, live=online
        )
        if isinstance(model, Learning):
            journal.begin(bare(connection), version, model.state)
            connection.execute(update(versions).filter_by(id=version.id).values(live=manifest.live))
            version = version._replace(live=manifest.live)
        return models.describe(connection, version)

    with adding(store, content.blob) as connection:
        return once(connection, store.settings, key, add)
