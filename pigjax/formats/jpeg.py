"""JPEG, as dataset records store their frames."""

import cv2
import numpy as np

QUALITY = 92


def encode(rgb: np.ndarray) -> bytes:
    """Compresses a uint8 picture [H, W, 3]."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()


def decode(data: bytes) -> np.ndarray:
    """Returns the uint8 RGB picture [H, W, 3]."""
    rgb = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if rgb is None:
        raise ValueError("the bytes are not a JPEG picture")
    return rgb
