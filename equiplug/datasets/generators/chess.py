"""Experiment 4 of Lieuw A Soe's thesis: chess boards with one piece."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..formats.coco import Box, Sample
from ..formats.files import JPEG, by_stem
from ..formats.images import read_image

KAGGLE_CREDIT = 'Boards: "Chess Positions", kaggle.com/datasets/koryakinp/chess-positions.'
#: In the order of their Unicode glyphs.
PIECES = dict(k="king", q="queen", r="rook", b="bishop", n="knight", p="pawn")
TEST_BOARDS = 256
_SQUARE = 50
_SQUARES = list(itertools.product(range(8), repeat=2))
_OUTLINE_GLYPHS, _SOLID_GLYPHS = 0x2654, 0x265A
_FONTS = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono.ttf")

Square = tuple[int, int]  # row, column


def drawn_samples(count: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Boards in random colours, with a piece of random colour, font, size and line weight."""
    import matplotlib

    fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    dark = np.indices((8, 8)).sum(axis=0).repeat(_SQUARE, 0).repeat(_SQUARE, 1) % 2
    for _ in range(count):
        shades = rng.uniform([[170], [50]], [[255], [180]], (2, 3))
        grain = rng.normal(0, rng.uniform(0, 6), (*dark.shape, 1))
        board = Image.fromarray((shades[dark] + grain).clip(0, 255).astype(np.uint8))
        label, (row, column) = int(rng.integers(len(PIECES))), _SQUARES[rng.integers(64)]
        pale, deep = (tuple(rng.integers(low, low + 90, 3).tolist()) for low in (165, 0))
        body, line = (pale, deep) if rng.random() < 0.5 else (deep, pale)
        font = ImageFont.truetype(fonts / rng.choice(_FONTS), int(rng.integers(42, 56)))
        centre = (column + 0.5) * _SQUARE, (row + 0.5) * _SQUARE
        draw, weight = ImageDraw.Draw(board), int(rng.integers(2))
        draw.text(centre, chr(_SOLID_GLYPHS + label), body, font, "mm", stroke_width=weight)
        draw.text(centre, chr(_OUTLINE_GLYPHS + label), line, font, "mm")
        yield Sample(np.asarray(board), [_box(label, (row, column), _SQUARE)])


def kaggle_samples(folder: Path, count: int, rng: np.random.Generator) -> Iterator[Sample]:
    """Boards named by their FEN, with all pieces but one covered by empty squares."""
    paths = list(by_stem(folder, JPEG).values())
    if len(paths) < count:
        raise ValueError(f"{folder} has {len(paths)} boards, and {count} are needed")
    for index in rng.choice(len(paths), count, replace=False):
        path = paths[index]
        pieces, board = read_fen(path), read_image(path)[..., ::-1].copy()
        side = len(board) // 8
        if board.shape[:2] != (8 * side, 8 * side):
            raise ValueError(f"{path} must be square, with a side that divides by 8")
        squares = board.reshape(8, side, 8, side, 3).swapaxes(1, 2)  # a view
        kept = list(pieces)[rng.integers(len(pieces))]
        for square in pieces:
            alike = [s for s in _SQUARES if s not in pieces and (sum(s) - sum(square)) % 2 == 0]
            if not alike:
                raise ValueError(f"{path} has no empty square to cover a piece with")
            if square != kept:
                squares[square] = squares[alike[rng.integers(len(alike))]]
        yield Sample(board, [_box(list(PIECES).index(pieces[kept]), kept, side)])


def read_fen(path: Path) -> dict[Square, str]:
    """The piece on each square, from a name such as ``8-8-3k4-8-8-2K5-8-8.jpeg``."""
    ranks = re.sub("[1-8]", lambda run: " " * int(run[0]), path.stem.lower()).split("-")
    if len(ranks) != 8 or not all(re.fullmatch("[kqrbnp ]{8}", rank) for rank in ranks):
        raise ValueError(f"{path} must be named by a FEN with '-' between its 8 ranks")
    pieces = {(row, column): ranks[row][column] for row, column in _SQUARES}
    if set(pieces.values()) == {" "}:
        raise ValueError(f"{path} has no piece")
    return {square: piece for square, piece in pieces.items() if piece != " "}


def _box(label: int, square: Square, side: int) -> Box:
    """A FEN gives only a piece's square, so the square is its box."""
    return Box(label, square[1] * side, square[0] * side, side, side)
