"""Telling a video, a camera or a stream from a photo by its name, and naming one without its password."""

from __future__ import annotations

import os
import re

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .wmv .flv .mpg .mpeg .mts .m2ts .ts .3gp .h264 .h265 .mjpg .mjpeg .y4m".split()
)
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d+)?(?=[/?#]|$)")


def scheme_of(address: str) -> str | None:
    match = _URL.match(address)
    return match[1].lower() if match else None


def is_camera(address: str) -> bool:
    """A camera's number or device. A file or folder named 0 is that file or folder."""
    if re.fullmatch(r"[0-9]{1,2}|video=.+", address):
        return not os.path.exists(address)
    return address.startswith(("/dev/video", "/dev/v4l/"))


def is_video(address: str) -> bool:
    """Whether it names a video file, a camera or a stream."""
    film = os.path.splitext(address)[1].lower() in VIDEO_SUFFIXES and not os.path.isdir(address)
    return film or is_camera(address) or scheme_of(address) is not None


def shown(address: str) -> str:
    """What may be printed of it. Of a URL that is the host alone, since cameras also take passwords in the path."""
    if not (match := _URL.match(address)):
        mistyped_url = re.search(r":.*@", address) and not os.path.exists(address)
        return "the given address" if mistyped_url else address
    login, _, rest = match[2].rpartition("@")
    host = None if re.search(r"[/?#]", login) else _HOST.match(rest)  # else no one can tell where the password ends
    return f"{match[1]}://{host[0] if host else '…'}"
