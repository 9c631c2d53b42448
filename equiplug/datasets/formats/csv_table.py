"""Reads a table with one object on each row, as TensorFlow's CSV and ``write_detections`` have."""

import csv
import io
import re
from pathlib import Path

from ...errors import InputError
from .files import MAX_SET_BYTES, read_text
from .labels import Annotation, Label, box_corners, to_number

UPRIGHT_COLUMNS = ("xmin", "ymin", "xmax", "ymax")
CORNER_COLUMNS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_NUMBER_COLUMNS = ("width", "height", *UPRIGHT_COLUMNS, *CORNER_COLUMNS)
#: A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = r"'*[\s=+\-@]"
_DELIMITER = re.compile(r'(?:xmin|x1)[" ]*([,;\t|])', re.IGNORECASE)


def escape_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def _unescape_cell(text: str) -> str:
    return text[1:] if re.match(f"'{_FORMULA}", text) else text


def read_csv(path: Path) -> list[Annotation]:
    """A row with a file name and no box is an image without objects."""
    text = read_text(path, MAX_SET_BYTES)
    delimiter = match[1] if (match := _DELIMITER.search(text)) else ","
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    # Where spreadsheets separate cells by semicolons, their numbers have a decimal comma.
    decimal_comma = delimiter == ";" and re.search(r";-?\d+,\d", text) is not None
    annotations: dict[str, Annotation] = {}
    header: list[str] = []
    try:
        for cells in ([cell.strip() for cell in row] for row in rows):
            names = [cell.lower() for cell in cells]
            if "filename" in names and "class" in names:
                header = names
            elif header and any(cells):
                if any(cells[len(header) :]):
                    raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
                row = dict(zip(header, cells + [""] * len(header), strict=False))
                _add_row(
                    annotations,
                    path,
                    _with_points(row) if decimal_comma else row,
                    f"line {rows.line_num}",
                )
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from error
    if not header:
        raise InputError(
            f"{path} needs a header with filename, class and {', '.join(UPRIGHT_COLUMNS)}"
        )
    return list(annotations.values())


def _with_points(row: dict[str, str]) -> dict[str, str]:
    numbers = {key: row[key] for key in _NUMBER_COLUMNS if key in row}
    for key, text in numbers.items():
        if "." in text:
            raise ValueError(f"{key} is {text!r}, with a point, where others have a decimal comma")
    return row | {key: text.replace(",", ".") for key, text in numbers.items()}


def _add_row(annotations: dict[str, Annotation], path: Path, row: dict, place: str) -> None:
    image, name = _unescape_cell(row["filename"]), _unescape_cell(row["class"])
    if not image:
        raise ValueError("filename is empty")
    size = None
    if row.get("width") and row.get("height"):
        size = round(to_number(row["width"], "width")), round(to_number(row["height"], "height"))
    if image not in annotations:
        original = Path(_unescape_cell(row["original"])) if row.get("original") else None
        annotations[image] = Annotation(path, "CSV", [], image, original, size)
    if size != annotations[image].size:
        raise ValueError(f"an earlier row gives {image} another width or height")
    columns = CORNER_COLUMNS if "x4" in row else UPRIGHT_COLUMNS
    if not name and not any(row.get(column) for column in columns):
        return
    if not name:
        raise ValueError("class is empty")
    values = [to_number(row.get(column, ""), column) for column in columns]
    corners = values if len(values) == 8 else box_corners(*values)
    annotations[image].labels.append(Label(name, corners, place))
