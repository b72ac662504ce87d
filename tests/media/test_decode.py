import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from owlstream.contract.errors import InvalidInput, TooLarge
from owlstream.contract.values import Box
from owlstream.media.decode import decode, decode_stored
from support.pictures import encode, shots

PHOTO = Image.open(io.BytesIO(shots("gear", 1)[0])).crop((0, 40, 256, 240))


def difference(one, other):
    return np.abs(np.asarray(one, dtype=float) - np.asarray(other, dtype=float)).mean()


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("RGBA", "PNG", {}),
        ("RGB", "WEBP", {}),
        ("RGB", "AVIF", {}),
        ("RGB", "BMP", {}),
        ("RGB", "TIFF", {}),
        ("RGB", "GIF", {}),
    ],
)
def test_each_encoding_gives_the_same_picture_and_stored_copy(mode, format, options):
    picture = decode(encode(PHOTO.convert(mode), format, **options))
    assert difference(picture.image, PHOTO) < 4
    assert difference(decode_stored(picture.stored_copy()).image, picture.image) < 1.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_crop_is_of_the_upright_picture(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode(PHOTO, exif=exif, quality=95)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    expected = upright.crop((0, 0, upright.width // 2, upright.height // 4))
    assert difference(decode(data, Box(0, 0, 0.5, 0.25)).image, expected) == 0
    assert difference(decode_stored(decode(data).stored_copy()).image, upright) < 1.5


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_grey_keeps_its_tones(bits):
    ramp = np.tile(np.arange(256), (8, 1))
    deep = Image.fromarray((ramp * (2**bits - 1) / 255).round().astype(np.uint16))
    assert difference(decode(encode(deep, "PNG")).image.convert("L"), ramp) < 0.5


def test_what_is_transparent_is_white_whatever_it_hides():
    assert decode(encode(Image.new("RGBA", (4, 4), (200, 0, 0, 0)), "PNG")).image.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("format", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {})]
)
def test_the_stored_copy_has_no_metadata(format, options):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "SECRET"
    data = encode(PHOTO, format, exif=exif, comment=b"SECRET", xmp=b"SECRET", icc_profile=b"SECRET", **options)
    picture = decode(data + b"SECRET trailer")
    assert b"SECRET" in data and b"SECRET" not in picture.stored_copy()
    assert "icc_profile" not in Image.open(io.BytesIO(picture.stored_copy())).info
    assert difference(decode_stored(picture.stored_copy()).image, picture.image) <= (0 if format == "JPEG" else 1.5)


def test_a_picture_is_reduced_but_never_enlarged():
    large = encode(PHOTO.resize((2560, 2000)))
    assert decode(large).image.size == (640, 500)
    assert decode(large, Box(0, 0, 0.25, 0.25)).image.size == (640, 500)
    assert decode(large, Box(0.9999, 0.9999, 1, 1)).image.size == (1, 1)
    assert decode(plain := encode(PHOTO)).stored_copy() == plain


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"])
def test_a_truncated_file_is_refused(format):
    data = encode(PHOTO, format)
    for length in (0, 5, 30, len(data) // 2):
        with pytest.raises(InvalidInput):
            decode(data[:length])


@pytest.mark.parametrize("side", [9000, 20_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(TooLarge, match="64 megapixels"):
        decode(f"P5 {side} {side} 255 ".encode())


def test_a_stray_marker_in_a_scan_does_not_change_the_stored_copy():
    data = bytearray(encode(PHOTO, restart_marker_rows=1))
    data[len(data) // 2 : len(data) // 2 + 4] = b"\xff\xe5\x02\x00"
    picture = decode(bytes(data))
    assert difference(decode_stored(picture.stored_copy()).image, picture.image) < 1.5
