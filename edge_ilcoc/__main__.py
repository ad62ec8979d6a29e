"""The `edge-ilcoc` process. What is set here, before any import, would be rude in a library."""

import gc
import os


def main() -> None:
    # Our matrices are small, and OpenBLAS's idle threads spin on the cores that ONNX Runtime needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    from .cli.main import run

    try:
        run()
    finally:
        gc.freeze()  # nor is there any point in collecting on the way out


if __name__ == "__main__":
    main()
