"""The built-in sample: scikit-learn's 1,797 handwritten digits, from the UCI optical digits set."""

import tempfile
from pathlib import Path


def write_digits(folder: Path) -> None:
    """Write the digits as CLASS/*.png, unless they are there."""
    if folder.is_dir():
        return
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        partial = Path(temporary, "digits")
        for number, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
            path = partial / str(label) / f"{number:04d}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 - ink * 255 / 16).round().astype("uint8")).save(path)
        partial.rename(folder)
