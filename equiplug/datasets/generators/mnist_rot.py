"""Rotated digits: the original MNIST-rot, and sets made like it that keep their angles."""

import math
import warnings
from pathlib import Path

import numpy as np

from ..formats.files import by_stem
from ..formats.patches import Patches
from .mnist import MnistSplit

CREDIT = (
    'MNIST-rot: Larochelle, Erhan, Courville, Bergstra and Bengio, "An empirical evaluation of '
    'deep architectures on problems with many factors of variation" (2007).'
)
CLASSES = tuple("0123456789")
TRAIN, TEST = 12_000, 50_000
#: The order of each interpolation's spline.
INTERPOLATIONS = {"cubic": 3, "bilinear": 1}
#: The published test file has about 300 MB.
MAX_AMAT_BYTES = 2 << 30


def rotated_digits(
    mnist: dict[str, MnistSplit], rng: np.random.Generator, interpolation: str, upright: bool
) -> dict[str, Patches]:
    """12,000 digits to train on, and up to 50,000 others to test, each rotated at random.

    Any digits that are left make a val split, on which to choose among networks.
    ``upright`` leaves the training digits as they are, and changes nothing else.
    """
    try:
        from scipy.ndimage import rotate
    except ModuleNotFoundError as error:
        raise ValueError("rotating digits needs `pip install scipy`") from error

    images, labels = (np.concatenate(pair) for pair in zip(*mnist.values(), strict=True))
    order = rng.permutation(len(mnist["train"].labels))
    others = np.concatenate([np.arange(len(order), len(labels)), order[TRAIN:]])
    parts = dict(train=order[:TRAIN], test=rng.permutation(others[:TEST]))
    parts |= dict(val=others[TEST:]) if len(others) > TEST else {}
    splits = {}
    for name, chosen in parts.items():
        angles = rng.uniform(0, 2 * math.pi, len(chosen))
        digits = images[chosen]
        if upright and name == "train":
            angles[:] = 0
        else:
            spline = INTERPOLATIONS[interpolation]
            for digit, angle in zip(digits, angles, strict=True):
                degrees = -math.degrees(angle)  # SciPy rotates anticlockwise
                rotated = rotate(digit, degrees, reshape=False, output=float, order=spline)
                digit[:] = rotated.round().clip(0, 255)
        splits[name] = Patches(digits[..., None], labels[chosen], angles, CLASSES)
    return splits


def original_digits(folder: Path) -> dict[str, Patches]:
    """From the two ``.amat`` files of the published set, which has no angles."""
    files = by_stem(folder, (".amat",))
    splits = {}
    for name, ending in dict(train=("_train_valid", "_train"), test=("_test",)).items():
        found = [path for stem, path in files.items() if stem.lower().endswith(ending)]
        if len(found) != 1:
            raise ValueError(f"{folder} must hold one *{ending[0]}.amat, and holds {len(found)}")
        splits[name] = read_amat(found[0])
    return splits


def read_amat(path: Path) -> Patches:
    """Each line is 784 pixels from 0 to 1, and then the digit."""
    if path.stat().st_size > MAX_AMAT_BYTES:
        raise ValueError(f"{path} is larger than an .amat file may be ({MAX_AMAT_BYTES >> 30} GiB)")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an empty file is an error below
            table = np.loadtxt(path, np.float32, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise ValueError(f"{path} is not a table of numbers: {error}") from error
    if table.shape[1] != 785:
        raise ValueError(f"{path} must have 785 numbers on each line: 784 pixels and the digit")
    pixels, labels = table[:, :-1], table[:, -1]
    right = np.isin(labels, range(10)) & (np.abs(pixels - 0.5) <= 0.51).all(axis=1)
    if not right.all():
        raise ValueError(
            f"{path}, digit {right.argmin() + 1}: pixels must lie from 0 to 1, and labels 0 to 9"
        )
    images = (pixels.clip(0, 1) * 255).round().astype(np.uint8).reshape(-1, 28, 28, 1)
    return Patches(images, labels.astype(np.uint8), np.full(len(labels), np.nan), CLASSES)
