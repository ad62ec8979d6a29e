"""Photos as they really come."""

import io
import os
import struct
import subprocess
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from edge_ilcoc import IlcocError, PhotoError, photos
from edge_ilcoc.drawings import draw

from .conftest import command

pillow_heif.register_heif_opener()
PLAIN = draw("leaf", 1, seed=1)[0].resize((400, 300))
GREY = PLAIN.convert("L")


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def turned(orientation, kind):
    """As a camera stores it: the sensor's pixels, and a note of how to turn them."""
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    image = PLAIN.copy()
    image.getexif()[0x0112] = undo
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(Image.fromarray(np.asarray(ImageOps.exif_transpose(image))), kind, exif=exif.tobytes())


def with_hidden_corner(mode):
    """White as a viewer shows it, with something else under the transparency."""
    image = PLAIN.convert("RGBA")
    image.paste((255, 0, 255, 0), (0, 0, 40, 40))
    return saved(image.quantize() if mode == "P" else image.convert(mode), "PNG")


CORNERED = PLAIN.copy()
CORNERED.paste("white", (0, 0, 40, 40))
SIXTEEN = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
FORMS = {
    **{kind: (saved(PLAIN, kind), PLAIN) for kind in ("JPEG", "PNG", "HEIF", "WEBP", "AVIF", "BMP", "TIFF", "GIF")},
    **{f"JPEG turned {each}": (turned(each, "JPEG"), PLAIN) for each in range(2, 9)},
    **{f"{kind} turned": (turned(6, kind), PLAIN) for kind in ("HEIF", "AVIF", "WEBP", "PNG", "TIFF")},
    "progressive": (saved(PLAIN, "JPEG", progressive=True), PLAIN),
    "MPO": (saved(PLAIN, "MPO", save_all=True, append_images=draw("star", 1)), PLAIN),
    "animated": (saved(PLAIN, "GIF", save_all=True, append_images=draw("star", 1)), PLAIN),
    "motion photo": (saved(PLAIN, "JPEG") + b"\0\0\0\x18ftypmp42" + bytes(5000), PLAIN),
    "CMYK": (saved(PLAIN.convert("CMYK"), "JPEG"), PLAIN),
    "CMYK TIFF": (saved(PLAIN.convert("CMYK"), "TIFF"), PLAIN),
    "palette": (saved(PLAIN.quantize(), "PNG"), PLAIN),
    "grey": (saved(GREY, "JPEG"), GREY),
    **{f"16-bit {kind}": (saved(SIXTEEN, kind), GREY) for kind in ("PNG", "TIFF")},
    **{f"transparent {mode}": (with_hidden_corner(mode), CORNERED) for mode in ("RGBA", "P")},
    "transparent grey": (with_hidden_corner("LA"), CORNERED.convert("L")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_pixels_and_label_of_the_plain_photo(form, bank, tmp_path):
    data, plain = FORMS[form]
    (path := tmp_path / "Фото ✓.JPG").write_bytes(data)
    pixels = photos.read(photos.Item("", path), 320)
    assert abs(pixels - np.asarray(plain.convert("RGB"), float)).mean() < 3
    assert abs(pixels[:30, :30] - np.asarray(plain.convert("RGB"), float)[:30, :30]).mean() < 8
    assert bank.predict(path).label == bank.predict(saved(plain, "JPEG")).label == "leaf"


@pytest.mark.parametrize("form", ["JPEG", "progressive", "PNG", "HEIF", "WEBP", "AVIF", "BMP", "TIFF", "GIF"])
def test_a_truncated_file_is_named_and_never_half_read(form, bank, tmp_path):
    data = FORMS[form][0]
    (tmp_path / "cut.jpg").write_bytes(data[: len(data) * 4 // 5])
    with pytest.raises(PhotoError, match=r"cut\.jpg"):
        bank.predict(tmp_path / "cut.jpg")


def test_folders_are_searched_deeply_and_clutter_is_ignored(bank, tmp_path, recwarn):
    wanted = ["a.JPG", "deep/er/b.Jpeg", "no extension", "wrong.txt", "ö 写真/c.HEIC"]
    for name in [*wanted, "._a.JPG", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", ".thumbnails/a.jpg", "notes.pdf"]:
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(FORMS["JPEG"][0] if name in wanted else b"\0\5\26\7")
    (tmp_path / "in/deep/loop").symlink_to(tmp_path / "in")
    found = [(os.path.relpath(each.path, tmp_path / "in"), each.label) for each in bank.predict_all(tmp_path / "in")]
    assert (found, list(recwarn)) == ([(name, "leaf") for name in wanted], [])


@pytest.mark.parametrize(
    "odd", [np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), np.zeros((3, 9, 9), np.uint8), 7, None, b""]
)
def test_what_is_no_photo_gets_a_clear_error(odd, bank):
    with pytest.raises(IlcocError, match=r"Cannot read|not an image"):
        bank.predict(odd)


def under_1_gb(*arguments):
    """Run a command with its data capped, and give its output."""
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        command(*arguments, "--threads", 2),
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
    )
    return done.stdout + done.stderr


def test_a_200_megapixel_jpeg_works_in_under_1_gb(bank, tmp_path):
    PLAIN.resize((16320, 12240), Image.Resampling.NEAREST).save(tmp_path / "phone.jpg")
    assert (
        '"label": "leaf", "confidence"'
        in under_1_gb("predict", tmp_path / "phone.jpg", "--json").split("candidates")[0]
    )


def test_what_is_past_the_limits_is_refused_from_its_header(bank, tmp_path):
    (folder := tmp_path / "in").mkdir()
    png, jpeg = FORMS["PNG"][0], FORMS["JPEG"][0]
    for side in (9000, 60_000):
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        (folder / f"{side}.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    (folder / "wide.jpg").write_bytes(jpeg.replace(struct.pack(">HH", 300, 400), struct.pack(">HH", 60_000, 60_000), 1))
    with (folder / "long.jpg").open("wb") as file:
        file.truncate(2 << 30)
    lines = under_1_gb("predict", folder).splitlines()
    assert len(lines) == 4
    assert all("Save a smaller copy" in line for line in lines)
