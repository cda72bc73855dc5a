"""The rows of CSV, TSV, JSON and Parquet files, each with its place for a message."""

import collections
import csv
import io
import itertools
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ptb.errors import PtbError
from ptb.reader.archives import check_growth, inner_name, opened
from ptb.reader.lines import MAX_RECORD, raw_lines, read_chunks

SAMPLE_ROWS = 100
SEPARATORS = ",;\t|"
PARQUET_BATCH = 256  # rows

type Rows = Iterator[tuple[int, Any]]


class Table(NamedTuple):
    path: Path
    encoding: str | None
    fields: tuple[str, ...]  # those wanted, in lower case; or none, if they are not yet known
    on_title: Callable[[int], None] = lambda _rows: None  # told of rows above the header


def csv_rows(table: Table) -> Rows:
    return _separated(table, SEPARATORS)


def tsv_rows(table: Table) -> Rows:
    return _separated(table, "\t" + SEPARATORS)


def _separated(table: Table, separators: str) -> Rows:
    """The separator is the first under which the most rows match the header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    layouts = [_layout(table, separator, csv.QUOTE_MINIMAL) for separator in separators]
    layout = max(layouts, key=lambda layout: layout.fit)
    if (
        separators[0] == "\t"
        and (layout.separator == "\t" or not layout.fit[1])
        and _is_plain_tsv(table)
    ):
        layout = _layout(table, "\t", csv.QUOTE_NONE)
    header, titles = layout.header, 0
    names = [name.strip().lower() for name in header]
    if twice := [name for name in table.fields if names.count(name) > 1]:
        raise PtbError(f"{table.path} has two columns named {twice[0]}; rename one")
    for line, cells in _cells(table, layout.separator, layout.quoting):
        if line <= layout.header_line:
            titles += line < layout.header_line and _is_filled(cells)
            continue
        if len(cells) < len(header) and not _is_filled(cells):
            continue
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            raise PtbError(
                f"{table.path}, line {line:,}, has {len(cells)} cells, and its header has "
                f"{len(header)}; quote any cell that holds {layout.separator!r} or a line end"
            )
        yield line, dict(zip(header, cells, strict=False))
    table.on_title(titles)


def _is_plain_tsv(table: Table) -> bool:
    """Spreadsheets quote their cells. Most programs do not, and their quotes need not pair up."""
    try:
        quoted_rows = sum(1 for _ in _cells(table, "\t", csv.QUOTE_MINIMAL))
    except _QuoteError:
        return True
    widths = collections.Counter(len(cells) for _, cells in _cells(table, "\t", csv.QUOTE_NONE))
    return len(widths) == 1 and 1 not in widths and widths.total() > quoted_rows


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


class _Layout(NamedTuple):
    separator: str
    quoting: Any
    header: list[str]
    header_line: int
    fit: tuple[bool, float]  # whether it has a wanted field, and the share of rows as wide as it


def _layout(table: Table, separator: str, quoting: Any) -> _Layout:
    """Rows above the header are a title, whose cells are mostly empty."""
    rows: list[tuple[int, list[str]]] = []
    with suppress(_QuoteError):  # this may be the wrong separator. If not, the error comes again
        filled = (row for row in _cells(table, separator, quoting) if _is_filled(row[1]))
        rows.extend(itertools.islice(filled, SAMPLE_ROWS))
    if not rows:
        return _Layout(separator, quoting, [], 0, (False, 0))
    width = collections.Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    full = [row for row in rows[:10] if len(row[1]) == width and 2 * sum(map(bool, row[1])) > width]
    # Below a full row, a cell that reads as a wanted name is data.
    top = [row for row in rows[:10] if not full or row[0] <= full[0][0]] if width > 1 else rows[:4]
    wanted = set(table.fields or ["text"])
    named = [row for row in top if wanted & {cell.strip().lower() for cell in row[1]}]
    with_index = [row for row in top if len(row[1]) == width > 1 and all(row[1][1:])]  # from pandas
    line, header = [*named, *with_index, *full, *rows][0]
    below = [len(cells) == len(header) for number, cells in rows if number >= line]
    share = sum(below) / len(below) if len(header) > 1 and (named or len(below) > 1) else 0
    return _Layout(separator, quoting, header, line, (bool(named), share))


class _QuoteError(PtbError):
    pass


def _cells(table: Table, separator: str, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    """Each row but blank lines, with the line on which it starts."""
    with opened(table.path) as file:
        lines = raw_lines(file, table.path, table.encoding, allow_nul=True)
        reader, line = (
            csv.reader(
                lines,
                delimiter=separator,
                quoting=quoting,
                strict=True,
                skipinitialspace=separator != "\t",
            ),
            1,
        )
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise _QuoteError(
                f"{table.path}, line {line:,}, starts a row that cannot be read ({error}); "
                'close its quote, and write a quote inside a cell as ""'
            ) from None


_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)


def json_rows(table: Table) -> Rows:
    """The items of one array, or values one after another, as JSON Lines has them."""
    with opened(table.path) as file:
        chunks = read_chunks(file, table.path, table.encoding)
        text, place, line = "", 0, 1
        in_array: bool | None = None  # known from the first character

        def fault(reason: str) -> PtbError:
            return PtbError(f"{table.path}, line {line:,}, {reason}; mend or remove that record")

        def read_more() -> bool:
            """At least as much again, so that a long record is not parsed too often."""
            nonlocal text, place
            more = io.StringIO()
            while more.tell() <= len(text) - place and more.write(next(chunks, "")):
                pass
            text, place = text[place:] + more.getvalue(), 0
            return more.tell() > 0

        while True:
            start = _BETWEEN_RECORDS.match(text, place).end()  # type: ignore[union-attr]
            line, place = line + text.count("\n", place, start), start
            if place == len(text):
                if read_more():
                    continue
                break
            if not in_array and text[place] == "[":
                in_array, place = True, place + 1
                continue
            if in_array and text[place] == "]":
                in_array, place = False, place + 1
                continue
            try:
                record, stop = _DECODER.raw_decode(text, place)
            except (ValueError, RecursionError) as error:
                too_long = len(text) - place > MAX_RECORD
                if not too_long and read_more():
                    continue
                limit = f", or is longer than {MAX_RECORD:,} characters" if too_long else ""
                raise fault(f"is not JSON ({getattr(error, 'msg', error)}){limit}") from None
            if not in_array and not isinstance(record, dict) and text[place] != '"':
                raise fault("is not a JSON object")
            yield line, record
            line, place = line + text.count("\n", place, stop), stop
        if in_array:
            raise PtbError(f"{table.path} ends before its array does; fetch or write it again")


def parquet_rows(table: Table) -> Rows:
    import pyarrow as pa  # it takes a tenth of a second
    import pyarrow.parquet as pq

    path, number, size = table.path, 0, 0
    with ExitStack() as stack:
        file = stack.enter_context(opened(path))
        if not file.seekable():
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, unpacked)
            file = unpacked
        try:
            parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            outer = {*table.fields, *(field.partition(".")[0] for field in table.fields)}
            columns = [name for name in parquet.schema_arrow.names if name.strip().lower() in outer]
            batches = parquet.iter_batches(
                PARQUET_BATCH, columns=columns or None, use_threads=False
            )
            for batch in batches:
                size += batch.nbytes
                check_growth(path, path.stat().st_size, size)
                yield from enumerate(batch.to_pylist(), number + 1)
                number += len(batch)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).partition("\n")[0]
            raise PtbError(
                f"{path} is damaged or is not Parquet, after row {number:,} ({reason}); "
                "fetch it again"
            ) from None


class Format(NamedTuple):
    name: str
    rows: Callable[[Table], Rows]
    place: str = "line"


_JSON = Format("JSON", json_rows)
FORMATS = {
    ".csv": Format("CSV", csv_rows),
    ".tsv": Format("TSV", tsv_rows),
    ".json": _JSON,
    ".jsonl": _JSON,
    ".ndjson": _JSON,
    ".parquet": Format("Parquet", parquet_rows, "row"),
}


def format_of(path: Path) -> Format | None:
    """None for plain text. A file with no suffix is JSON if it starts as an object does."""
    if suffix := inner_name(path).suffix.lower():
        return FORMATS.get(suffix)
    if not path.is_file():  # a pipe cannot be read twice
        return None
    with opened(path) as file:
        return _JSON if re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"[^"]+"\s*:', file.read(999)) else None
