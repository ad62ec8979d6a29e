"""The routes. Each parses a request, calls the `Bank`, and answers with what the command line's --json prints."""

import asyncio
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from .. import __version__, runtime
from ..bank import Bank
from ..errors import DamageError, IlcocError
from . import uploads
from .access import PAGE, Gate, Tokens
from .camera import Camera

T = TypeVar("T")
Class = Annotated[str, Query(alias="class", description="The name of a class.")]

MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def create_app(bank: Bank, tokens: Tokens, camera: Camera | None = None, preset: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="edge-ilcoc", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Gate, tokens=tokens)
    for kind in (IlcocError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    _add_answering(app, bank)
    _add_changing(app, bank, preset)
    _add_device(app, bank, camera)
    for path in PAGE:
        _add_file(app, path)
    if tokens:
        schema = app.openapi()
        schema.setdefault("components", {})["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


def _add_answering(app: FastAPI, bank: Bank) -> None:
    # More would only hold more decoded photos in memory. asyncio hands work over sooner than anyio does.
    workers = ThreadPoolExecutor(runtime.cores())

    @app.post("/predict", openapi_extra=uploads.described("photos"))
    async def predict(request: Request, top: int = 3, strictness: float | None = None) -> Response:
        """The class that one photo shows. `label` is null for unknown."""
        photos, _ = await uploads.uploaded(request)
        if len(photos) != 1:
            raise IlcocError(f"This request has {len(photos)} photos. Send one, as the body or in a form.")
        work = partial(bank.predict, photos[0], top=top, strictness=strictness)
        return JSONResponse((await asyncio.get_running_loop().run_in_executor(workers, work)).as_dict())

    @app.get("/classes")
    def classes(request: Request) -> dict[str, Any]:
        """The classes, the settings, the crop in use on this device, and whether the caller may teach."""
        return {**bank.state().as_dict(), "crop": bank.crop(), "role": request.state.role}

    @app.get("/export", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
    def export(float32: bool = False) -> Response:
        """The whole bank as one ONNX model."""
        with tempfile.TemporaryDirectory() as folder:
            bank.export(path := Path(folder, "model.onnx"), float32=float32)
            headers = {"content-disposition": 'attachment; filename="model.onnx"'}
            return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


def _add_changing(app: FastAPI, bank: Bank, preset: str | None) -> None:
    writer = CapacityLimiter(1)  # so that each lesson knows the views of the one before

    async def change(work: Callable[[], T]) -> T:
        return await to_thread.run_sync(work, limiter=writer)

    @app.post("/learn", openapi_extra=uploads.described("photos", "negatives"))
    async def learn(request: Request, name: Class, frames: bool = False, replace: bool = False) -> dict[str, Any]:
        """Teach a class, or add photos to it. With `frames` they come from a camera, and repeats are left out."""
        photos, negatives = await uploads.uploaded(request, frames)

        def teach() -> dict[str, Any]:
            first = None if bank.classes() else bank.crop()  # a new bank keeps the crop that it is taught with
            return asdict(bank.learn(name, photos, negatives=negatives, replace=replace, preset=preset, crop=first))

        return await change(teach)

    @app.post("/rename")
    async def rename(name: Class, to: str) -> dict[str, Any]:
        """Give a class another name."""
        return {"state": (await change(lambda: bank.rename(name, to))).id}

    @app.post("/forget")
    async def forget(name: Class, purge: bool = False) -> dict[str, Any]:
        """Remove a class. `purge` also erases it from the history, which cannot be undone."""
        return asdict(await change(lambda: bank.forget(name, purge=purge)))

    @app.post("/undo")
    async def undo() -> dict[str, Any]:
        """Take back the last change."""
        return asdict(await change(bank.undo))


def _add_device(app: FastAPI, bank: Bank, camera: Camera | None) -> None:
    def present() -> Camera:
        if camera is None:
            raise HTTPException(404, "This service has no camera. Start it with --source.")
        return camera

    @app.get("/health")
    def health() -> Response:
        """Status 200 while the bank can be read and the camera, if there is one, sends frames; else 503."""
        parts = {"bank": True, "camera": camera and camera.live}
        try:
            bank.state()
        except IlcocError:  # no token is needed here, so the reason stays private
            parts["bank"] = False
        well = False not in parts.values()
        return JSONResponse({"status": "ok" if well else "failing", **parts}, 200 if well else 503)

    @app.get("/camera")
    async def reading() -> dict[str, Any]:
        """What the device's camera shows now, as MQTT is told."""
        return present().reading.as_dict()

    @app.get("/camera/frame", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def frame() -> Response:
        """The newest frame of the device's camera."""
        if jpeg := present().jpeg():
            return Response(jpeg, media_type="image/jpeg")
        raise HTTPException(503, "The device's camera has stopped sending frames.")


def _add_file(app: FastAPI, path: str) -> None:
    name = path.lstrip("/") or "page.html"
    content = files(__package__).joinpath(name).read_bytes()
    app.get(path, include_in_schema=False)(lambda: Response(content, media_type=MEDIA[Path(name).suffix]))


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return JSONResponse({"error": f"{faults}. Give options in the URL; /openapi.json lists them."}, 400)
    return JSONResponse({"error": str(error)}, 500 if isinstance(error, DamageError) else 400)
