"""An image as any browser can show it: with the pixels that the model is given, but large and in its own shape."""

import io

from PIL import Image

from sightmill.data.pixels import upright_size
from sightmill.inference import normalise

LARGE, SMALL = 1400, 200
# JPEG would smear an image that is shown much enlarged.
_LARGEST_PNG = 128


def render(content: bytes, side: int, bits: int) -> tuple[bytes, str]:
    """With its media type. Raises `UnreadableImage`."""
    height, width = upright_size(content)
    scale = min(1, side / max(height, width))
    png = normalise.normalise(content, max(1, round(height * scale)), max(1, round(width * scale)), bits, False)
    if max(height, width) <= _LARGEST_PNG:
        return png, "image/png"
    Image.open(io.BytesIO(png)).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return jpeg.getvalue(), "image/jpeg"
