"""The sweep takes orphans, and nothing that a database names or may yet name."""

import os
import shutil
from contextlib import closing

from app.settings import Settings
from app.storage.migrate import migrate
from app.storage.store import Store
from app.storage.sweep import sweep


def store_in(folder, **settings):
    store = Store(Settings(data_dir=folder, **settings))
    migrate(store.database)
    return closing(store)


def old_file(store):
    path = store.blobs.path(store.blobs.put(lambda file: file.write(b".")))
    os.utime(path, (0, 0))
    return path


def test_a_living_writer_keeps_its_file_however_old(tmp_path):
    with store_in(tmp_path) as sweeper:
        with store_in(tmp_path) as writer:
            staged, stray = old_file(writer), writer.blobs.folder / ("0" * 32)
            shutil.copy2(staged, stray)
            sweep(sweeper, thorough=True)
            assert (staged.exists(), stray.exists()) == (True, False)
        sweep(sweeper)
        assert not staged.exists()


def test_a_copied_data_folder_spares_the_originals_files(tmp_path):
    shared = {"storage_url": (tmp_path / "shared").as_uri()}
    with store_in(tmp_path / "original", **shared) as original:
        file = old_file(original)
        shutil.copytree(tmp_path / "original", tmp_path / "copy", symlinks=True)
        with store_in(tmp_path / "copy", **shared) as copy:
            sweep(copy, thorough=True)
    assert file.exists()
    with store_in((tmp_path / "original").rename(tmp_path / "renamed"), **shared) as renamed:
        sweep(renamed)
    assert not file.exists()


def test_a_clone_of_postgresql_spares_the_originals_files(postgres, tmp_path):
    """The same server under another name says of itself all that a clone would."""
    settings = postgres.settings() | {"storage_url": (tmp_path / "shared").as_uri()}
    alias = settings["database_url"].replace("127.0.0.1", "clone") + "?hostaddr=127.0.0.1"
    with (
        store_in(tmp_path / "a", **settings) as original,
        store_in(tmp_path / "b", **settings | {"database_url": alias}) as clone,
        store_in(tmp_path / "c", **settings) as other_host,
    ):
        file = old_file(original)
        sweep(clone, thorough=True)
        assert file.exists()
        sweep(other_host, thorough=True)
        assert not file.exists()
