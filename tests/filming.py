"""Makes footage out of still pictures, with a camera's noise and a hand's shake."""

import time

import av
import numpy as np
from PIL import Image


def footage(views, frames_each, shake=0.0, size=(320, 240), seed=0):
    """RGB arrays: `frames_each` of every view in turn. `shake` is the drift, as a share of the picture."""
    random = np.random.default_rng(seed)
    grain = random.normal(0, 3, (size[1] + 64, size[0] + 64, 3)).astype(np.float32)
    for view in views:
        picture = (view if isinstance(view, Image.Image) else Image.open(view)).convert("RGB").resize(size)
        phase, pace = random.uniform(0, 7, 4), random.uniform(0.1, 0.4, 4)
        for number in range(frames_each):
            x, y, turn, zoom = shake * np.sin(phase + pace * number)
            moved = _moved(picture, x, y, turn, 1 - 3 * shake + zoom) if shake else picture
            top, left = random.integers(64, size=2)
            lit = np.asarray(moved) * np.float32(random.normal(1, 0.01))
            yield (lit + grain[top : top + size[1], left : left + size[0]]).clip(0, 255).astype(np.uint8)


def _moved(picture, x, y, turn, scale):
    width, height = picture.size
    a, b = scale * np.cos(turn), scale * np.sin(turn)
    left, top = (0.5 + x) * width - (a * width + b * height) / 2, (0.5 + y) * height - (a * height - b * width) / 2
    return picture.transform(picture.size, Image.Transform.AFFINE, (a, b, left, -b, a, top), Image.Resampling.BICUBIC)


def film(path, frames, rate=10, codec="libx264", rotation=0):
    """Write RGB arrays as a video file."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options={"preset": "ultrafast"} if codec == "libx264" else {})
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


class Lens:
    """A camera in this process, called for each frame as Picamera2's `capture_array` is."""

    def __init__(self, *views):
        self.taken = 0
        self.show(*views)

    def show(self, *views):
        """From now on, noisy frames of these views in turn. It gives the number of frames taken so far."""
        self._frames = list(footage(views * 4, 1))
        return self.taken

    def __call__(self):
        time.sleep(0.01)
        self.taken += 1
        frames = self._frames
        return frames[self.taken % len(frames)]


def pair(left, right):
    """Two pictures side by side."""
    return Image.fromarray(np.hstack([np.asarray(left), np.asarray(right)]))
