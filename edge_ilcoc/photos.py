"""From whatever people hand over to upright RGB pixels."""

from __future__ import annotations

import hashlib
import io
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from .errors import IlcocError, PhotoError
from .live.addresses import VIDEO_SUFFIXES, is_video, shown

if TYPE_CHECKING:
    from concurrent.futures import Executor

Pixels: TypeAlias = NDArray[np.uint8]
Photo: TypeAlias = "str | os.PathLike[str] | bytes | Image.Image | Pixels | Item"
Photos: TypeAlias = "Photo | Iterable[Photo]"
Dataset: TypeAlias = "str | os.PathLike[str] | Mapping[str, Photos]"

MOST_BYTES = 256 << 20
MOST_PIXELS = 64_000_000  # decoded whole
MOST_JPEG_PIXELS = 260_000_000  # decoded at an eighth of each side
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")  # besides AVIF and HEIF; none runs another program
SUFFIXES = frozenset(".jpg .jpeg .jfif .mpo .png .webp .avif .heic .heif .bmp .gif .tif .tiff .ppm .pgm".split())
CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})  # and all that starts with a dot
FOR_VIDEO = "Teach from a video with `edge-ilcoc learn --class NAME VIDEO`, or recognise it with `edge-ilcoc watch`."
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow refuses twice its limit, which a 200-megapixel phone photo passes. Below that, our own limits decide.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MOST_JPEG_PIXELS // 2)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Item:
    """One photo to read, or the reason why a path gave none."""

    name: str  # its path, or its place among photos given in memory: "#3"
    source: Photo | PhotoError
    frame: bool = False  # from a camera, so that the ones around it may be near-copies

    @property
    def path(self) -> str | None:
        return self.name if isinstance(self.source, str | PhotoError) else None


def find(photos: Photos) -> Iterable[Item]:
    """Each photo in turn, with folders opened out. It is a list unless `photos` is a one-off iterator."""
    single = not isinstance(photos, Iterable) or isinstance(photos, str | bytes)
    if single or (isinstance(photos, np.ndarray) and photos.ndim < 4):
        return list(_items([photos], fleeting=False))  # type: ignore[list-item]
    assert isinstance(photos, Iterable)
    items = _items(photos, fleeting=not isinstance(photos, Sized))  # type: ignore[arg-type]
    return list(items) if isinstance(photos, Sized) else items


def _items(photos: Iterable[Photo], fleeting: bool) -> Iterator[Item]:
    for place, photo in enumerate(photos, start=1):
        if isinstance(photo, Item):
            yield photo
        elif isinstance(photo, str | os.PathLike):
            yield from _under(os.fspath(photo))
        elif fleeting and isinstance(photo, np.ndarray | Image.Image):
            yield Item(f"#{place}", photo.copy())  # a camera reuses its buffer before a worker gets to it
        else:
            yield Item(f"#{place}", photo)


def one(photo: Photo) -> Item:
    """A single photo. A video is none, and its address may hold a password."""
    if not isinstance(photo, str | os.PathLike):
        return photo if isinstance(photo, Item) else Item("the photo", photo)
    path = os.fspath(photo)
    if is_video(path) and not path.isdigit():  # a number here is a mistyped folder
        return Item(shown(path), PhotoError(f"{shown(path)} is a video or a URL, not a photo file. {FOR_VIDEO}"))
    if not os.path.exists(path):
        return Item(shown(path), PhotoError(f"{shown(path)} does not exist. Check the path."))
    return Item(path, path)


def _under(path: str) -> Iterator[Item]:
    if not os.path.isdir(path):
        yield one(path)
    else:
        skipped: Counter[str] = Counter()
        found = list(_walk(path, skipped, frozenset()))
        others = f" ({skipped.total()} other files: {', '.join(sorted(skipped)[:5])})" if skipped else ""
        videos = sum(skipped[suffix] for suffix in VIDEO_SUFFIXES)
        if found and videos:
            warnings.warn(f"The videos in {path} are left out ({videos}). {FOR_VIDEO}", stacklevel=1)
        advice = FOR_VIDEO if videos else "Give a folder of photos."
        yield from found or [Item(path, PhotoError(f"No photos in {path}{others}. {advice}"))]


def _listing(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def _walk(folder: str, skipped: Counter[str], above: frozenset[str]) -> Iterator[Item]:
    real = os.path.realpath(folder)
    if real in above:  # a link that leads back up
        return
    try:
        entries = _listing(folder)
    except OSError as error:
        yield Item(folder, PhotoError(f"Cannot open {folder}: {error.strerror}. Check its permissions."))
        return
    for entry in entries:
        if os.path.isdir(entry):
            yield from _walk(entry.path, skipped, above | {real})
        elif _is_photo(entry):
            yield Item(entry.path, entry.path)
        else:
            skipped[Path(entry.name).suffix.lower() or "no extension"] += 1


def _is_photo(entry: os.DirEntry[str]) -> bool:
    """By its extension, so that a broken photo is reported, or else by its content."""
    if Path(entry.name).suffix.lower() in SUFFIXES:
        return os.path.isfile(entry) or not os.path.exists(entry)
    try:
        if not entry.is_file() or entry.stat().st_size > MOST_BYTES:
            return False
        with open(entry, "rb") as file:
            _open(file)
    except Exception:  # whatever a decoder makes of a file that is not for it
        return False
    return True


def by_class(dataset: Dataset) -> Mapping[str, Photos]:
    """A folder of class folders as {name: folder}."""
    if isinstance(dataset, Mapping):
        return dataset
    layout = "Give a folder with one folder of photos for each class, or name the class with --class."
    try:
        entries = _listing(dataset)
    except OSError as error:
        raise IlcocError(f"Cannot open {shown(os.fspath(dataset))} as a folder: {error.strerror}. {layout}") from error
    folders = {entry.name: entry.path for entry in entries if os.path.isdir(entry)}
    if not folders:
        raise IlcocError(f"{dataset} has no class folders. {layout}")
    if loose := [entry.name for entry in entries if entry.name not in folders and _is_photo(entry)]:
        raise IlcocError(f"{dataset} has photos outside its class folders, such as {loose[0]}. {layout}")
    return folders


def read(item: Item, side: int) -> Pixels:
    """(height, width, 3) upright RGB. A large photo is shrunk on the way, but not below `side` pixels."""
    source = item.source
    if isinstance(source, PhotoError):
        raise source
    try:
        if isinstance(source, np.ndarray):
            return _from_array(source, side)
        if isinstance(source, Image.Image):
            return _pixels(source, side)
        if isinstance(source, bytes):
            return _decode(io.BytesIO(source), side)
        if not isinstance(source, str | os.PathLike):
            raise ValueError(f"it is a {type(source).__name__}, not a path, bytes, a Pillow image or an array")
        with open(source, "rb") as file:
            return _decode(file if file.seekable() else io.BytesIO(file.read(MOST_BYTES + 1)), side)
    except Image.DecompressionBombError as error:
        raise PhotoError(f"{item.name} is over {MOST_JPEG_PIXELS // 10**6} megapixels. Save a smaller copy.") from error
    except UnidentifiedImageError as error:
        kinds = "JPEG, PNG, HEIC, AVIF, WebP, TIFF, BMP or GIF"
        raise PhotoError(f"{item.name} is not an image. Give a {kinds} file.") from error
    except Exception as error:  # decoders raise nearly every type on a broken file
        reason = str(getattr(error, "strerror", None) or error).strip().rstrip(".") or type(error).__name__
        raise PhotoError(f"Cannot read {item.name}: {reason}.") from error


def fingerprint(pixels: Pixels) -> int:
    """Eight bytes that tell whether a photo was seen before, whatever its name or metadata."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8], "little")


def _open(file: IO[bytes]) -> Image.Image:
    start = file.read(12)
    file.seek(0)
    if start[4:8] == b"ftyp":
        from pillow_heif import register_heif_opener  # slow to import, so only on need

        register_heif_opener(decode_threads=min(os.cpu_count() or 1, 4))  # each one more holds memory
        return Image.open(file, formats=("AVIF", "HEIF"))
    return Image.open(file, formats=FORMATS)


def _decode(file: IO[bytes], side: int) -> Pixels:
    if file.seek(0, os.SEEK_END) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 20} MB. Save a smaller copy")
    file.seek(0)
    image = _open(file)
    baseline_jpeg = image.format in ("JPEG", "MPO") and not image.info.get("progressive")
    most = MOST_JPEG_PIXELS if baseline_jpeg else MOST_PIXELS
    if image.width * image.height > most:
        raise ValueError(f"{image.width}×{image.height} is over {most // 10**6} megapixels. Save a smaller copy")
    image.draft(None, (side, side))  # a JPEG is decoded smaller, and a HEIC's thumbnail used if large enough

    def pixels() -> Pixels:
        with closing(image):  # frees the full-size pixels before the next photo's are made
            return _pixels(image, side)

    return _one_at_a_time().submit(pixels).result() if image.format in ("HEIF", "AVIF") else pixels()


@cache
def _one_at_a_time() -> Executor:
    """For decoders that use all cores themselves. Each thread that ran one would keep 100 MB of a phone photo's."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1)


def _from_array(array: Pixels, side: int) -> Pixels:
    if array.dtype != np.uint8 or not array.size or not (array.ndim == 2 or array.shape[2:] in ((3,), (4,))):
        raise ValueError(f"an array must be uint8 RGB, height × width × 3, and this is {array.dtype} {array.shape}")
    if array.shape[2:] == (3,) and max(array.shape) < 2 * side:
        return array
    return _pixels(Image.fromarray(array), side)


def _pixels(image: Image.Image, side: int) -> Pixels:
    image.load()
    turn = _UPRIGHT.get(image.getexif().get(0x0112, 1))
    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed white. Save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # convert() would clip 16 bits to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode not in ("RGB", "RGBA") or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if max(image.size) >= 2 * side:
        image = image.reduce((max(image.width // side, 1), max(image.height // side, 1)))
    if image.mode == "RGBA":  # as a viewer shows it, and not whatever lies under the transparency
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return np.asarray(image if turn is None else image.transpose(turn))
