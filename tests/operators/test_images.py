"""Images as other libraries hold them."""

import numpy as np
import pytest
from operators.inputs import values
from operators.record import Call
from operators.records import RECORDS

import opsmith

RGBA = values(np.random.default_rng(0), (37, 67, 4), "uint8")


def test_pillow():
    image = pytest.importorskip("PIL.Image").fromarray(RGBA)
    expected = np.asarray(image.convert("RGBa"))[..., :3]
    array = np.asarray(image)  # It is read-only.
    for rgb, alpha in [
        (array[..., :3], array[..., 3]),
        (image.convert("RGB"), image.getchannel("A")),
    ]:
        np.testing.assert_array_equal(opsmith.premultiply_alpha(rgb, alpha, "nearest"), expected)


def test_opencv():
    cv2 = pytest.importorskip("cv2")
    call = Call(cv2.cvtColor(RGBA, cv2.COLOR_RGBA2BGR), cv2.extractChannel(RGBA, 3), "nearest")
    RECORDS["premultiply_alpha"].check(call, found := call.to(opsmith.premultiply_alpha))
    np.testing.assert_array_equal(found, cv2.cvtColor(RGBA, cv2.COLOR_RGBA2mRGBA)[..., 2::-1])
