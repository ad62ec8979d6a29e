"""PyAV: the one place where a video file, a camera or a stream is opened."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from ..errors import IlcocError, needs
from .addresses import is_camera, scheme_of, shown
from .frames import DecodedFrame, Frame

if TYPE_CHECKING:
    from av.container import InputContainer

SCHEMES = ("rtsp", "rtsps", "http", "https")
STREAM_OPTIONS = {
    "protocol_whitelist": ",".join((*SCHEMES, "tcp", "tls", "rtp", "udp", "crypto")),  # a playlist must not read files
    "rtsp_transport": "tcp",  # UDP drops packets, and smears frames, on a busy network
    "analyzeduration": "1",  # microseconds; by default FFmpeg studies a stream for five seconds
    "fpsprobesize": "0",
}


def decode(address: str, timeout: float) -> Generator[Frame]:
    """Every frame, as fast as it comes. No error repeats the address, which may hold a password."""
    with needs("Reading video", 'Run `pip install ".[video]"` in the project\'s folder.'):
        import av

    target, settings, advice = _route(address)
    step, start = "open", time.monotonic()
    try:
        with av.open(target, "r", timeout=timeout, **settings) as container:
            if not container.streams.video:
                raise IlcocError(f"{shown(address)} has no picture. {advice}")
            step = "read"
            local_file = not (is_camera(address) or scheme_of(address))
            yield from _frames(container, local_file or (container.duration or 0) > 0)
    except (av.FFmpegError, OSError) as error:
        # Some demuxers report being given up on as invalid data.
        silent = isinstance(error, av.ExitError) or (step == "open" and time.monotonic() - start >= timeout)
        reason = f"no answer in {timeout:g} s" if silent else error.strerror
        raise IlcocError(f"Cannot {step} {shown(address)}: {reason}. {advice}") from None


def _route(address: str) -> tuple[str, dict[str, Any], str]:
    """What to hand to FFmpeg, with which settings, and what to advise if that fails."""
    if scheme := scheme_of(address):
        if scheme not in SCHEMES:
            raise IlcocError(f"Cannot open {shown(address)}. A stream's URL starts with {', '.join(SCHEMES)}.")
        advice = "Check the URL, its password, and that the camera is on."
        return scheme + address[len(scheme) :], {"options": STREAM_OPTIONS}, advice
    if not is_camera(address):
        if not os.path.exists(address):
            raise IlcocError(f"Cannot find {shown(address)}. Give a video file, a camera's number or a stream's URL.")
        settings = {"options": {"protocol_whitelist": "file"}}  # a playlist must not reach the network
        return f"file:{address}", settings, "It is broken, or not a video. Check that it plays."
    advice = "Check that it is plugged in, that no other program has it, and that you may use it."
    if sys.platform == "darwin":
        return address, {"format": "avfoundation", "options": {"framerate": "30"}}, advice
    if sys.platform == "win32":
        return address, {"format": "dshow"}, f'{advice} Name it as "video=Its Name".'
    device = f"/dev/video{address}" if address.isdigit() else address
    if not os.path.exists(device):
        raise IlcocError(f"There is no camera {device}. Check that it is plugged in; `ls /dev/video*` lists them.")
    return device, {"format": "v4l2"}, advice


def _frames(container: InputContainer, recorded: bool) -> Iterator[Frame]:
    from av import InvalidDataError

    stream = container.streams.video[0]
    if recorded:
        stream.codec_context.thread_type = "AUTO"  # quicker, but it holds frames back
        interval = 1 / float(stream.guessed_rate or 25)
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        for number, frame in enumerate(container.decode(stream)):
            yield DecodedFrame(frame, number * interval if frame.time is None else frame.time - start)
        return
    for packet in container.demux(stream):
        if stream.codec_context.name == "mjpeg":  # each stands alone, so one that is passed over need not be decoded
            yield from [Frame(bytes(packet))] if packet.size else []
            continue
        try:
            decoded = packet.decode()
        except InvalidDataError:  # joined between two key frames
            continue
        yield from (DecodedFrame(frame) for frame in decoded if not frame.is_corrupt)
