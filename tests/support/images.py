"""Image files and zips to send."""

import io
import zipfile

from PIL import Image

from tests.support.service import fresh_name, ok


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, format, **options
    )
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def upload_file(api, content):
    return ok(api.post("/v1/files", params={"name": fresh_name("file")}, content=content))
