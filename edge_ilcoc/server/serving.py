"""`serve`: check the address, open the camera, and run the service."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import ExitStack

from .. import presets
from ..bank import Bank
from ..errors import IlcocError, needs
from ..live.video import Source, Video

HOST, PORT = "127.0.0.1", 8000


def serve(
    bank: Bank,
    *,
    host: str = HOST,
    port: int = PORT,
    token: str | None = None,
    predict_token: str | None = None,
    source: Source | Video | None = None,
    mqtt: str | None = None,
    preset: str | None = None,
    ready: Callable[[str], None] | None = None,
) -> None:
    """Answer HTTP requests until interrupted. `ready` is told the page's URL.

    Any `host` but loopback needs a token. `predict_token` can change nothing. `source` is the device's
    own camera, for the page and for the broker `mqtt`. `preset` is for a bank that is still empty.
    """
    with needs("The server", 'Run `pip install ".[serve]"` in the project\'s folder.'):
        import python_multipart  # noqa: F401  Starlette would miss it only at the first upload
        import uvicorn

        from .access import MAKE_TOKEN, Tokens, is_loopback
        from .app import create_app
        from .camera import Camera

    tokens = Tokens(token, predict_token)
    if not (tokens or is_loopback(host)):
        raise IlcocError(
            f"On {host or 'every address'}, anyone on the network could teach and forget. Give --token, or set"
            f" EDGE_ILCOC_TOKEN. {MAKE_TOKEN}"
        )
    if mqtt and source is None:
        raise IlcocError("MQTT tells what a camera shows. Name one with --source.")
    state = bank.state()
    if preset and presets.named(preset) != (state.preset if state.entries else presets.named(preset)):
        raise IlcocError(f"This bank was taught with the preset {state.preset.name}. Leave out --preset.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        camera = None if source is None else stack.enter_context(Camera(bank, Video.of(source), mqtt))
        app = create_app(bank, tokens, camera, preset)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5)
        if ready:
            name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            ready(f"http://{name}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (")[0].rstrip(".")
        raise IlcocError(f"Cannot listen on {host} port {port}: {reason}. Give another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer's body waits 40 ms
    return listener
