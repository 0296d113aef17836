"""JPEG, as dataset records store their frames."""

import cv2
import numpy as np

QUALITY = 92


def encode(rgb: np.ndarray) -> bytes:
    """Compresses a uint8 picture [H, W, 3]."""
    return _encode(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))


def encode_grey(grey: np.ndarray) -> bytes:
    """Compresses a uint8 picture [H, W]."""
    return _encode(grey)


def decode(data: bytes) -> np.ndarray:
    """Returns the uint8 RGB picture [H, W, 3]."""
    return _decode(data, cv2.IMREAD_COLOR_RGB)


def decode_grey(data: bytes) -> np.ndarray:
    """Returns the uint8 brightness [H, W]."""
    return _decode(data, cv2.IMREAD_GRAYSCALE)


def _encode(picture: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()


def _decode(data: bytes, mode: int) -> np.ndarray:
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), mode) if data else None
    if picture is None:
        raise ValueError("the bytes are not a JPEG picture")
    return picture
