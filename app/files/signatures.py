"""A file's format, from its first bytes. Those that nothing takes are known to be named."""

import re

IMAGE_FORMATS = ("PNG", "JPEG", "WebP")
FONT_FORMATS = ("TrueType", "OpenType")
SIGNATURE_BYTES = 16

_SIGNATURES = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "WebP": rb"RIFF....WEBP",
    "TrueType": rb"\x00\x01\x00\x00|true\x00|ttcf\x00",
    "OpenType": rb"OTTO\x00",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II\*\x00|MM\x00\*",
    "BMP": rb"BM....\x00{4}",
    "HEIC or AVIF": rb"....ftyp(?:hei|mif|avi)",
    "PDF": rb"%PDF-",
    "WOFF": rb"wOF[F2]",
    "gzip": rb"\x1f\x8b",
    "markup": rb"<(?:\?xml|svg|!DOCTYPE|html)",
}


def format_of(content: bytes) -> str | None:
    found = (name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    return next(found, None)
