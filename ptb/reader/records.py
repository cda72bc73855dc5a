"""The text of each record in a table."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ptb.errors import PtbError
from ptb.reader.lines import MAX_RECORD
from ptb.reader.tables import SAMPLE_ROWS, Format, Table

type Field = tuple[str, ...]  # keys, from the outside in

# Not text: a number, a date or a time, however it is written; a truth value; a missing value.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NO_TEXT = re.compile(
    rf"(?=.*\d)(?:{_MONTH}|[ap]m|[\W\d_etz])*+|\W*|true|false|nan|null|n/?a", re.IGNORECASE
)


def choose_fields(table: Table, form: Format) -> list[Field]:
    """Those that were named; else the one named `text`; else the only one that holds text."""
    samples: dict[Field, list[str]] = {}
    for _, record in itertools.islice(form.rows(table), SAMPLE_ROWS):
        for field, value in _leaves(record):
            samples.setdefault(field, []).append(value)
    if not samples:
        return []
    by_name = {name_of(field).lower(): field for field in reversed(samples)}
    missing = [name for name in table.fields if name not in by_name]
    if table.fields and not missing:
        return [by_name[name] for name in table.fields]
    if not table.fields and "text" in by_name:
        return [by_name["text"]]
    of_text = [field for field, values in samples.items() if _is_text(values)]
    if not table.fields and len(of_text) == 1:
        return of_text
    if missing:
        samples = samples | _other_fields(table, form)
    listed = ", ".join(
        f"{name_of(field)} ({next(filter(None, values), '')[:30]!r})"
        for field, values in itertools.islice(samples.items(), 20)
    )
    cause = f"has no field {missing[0]!r}" if missing else "has no one field of text"
    raise PtbError(f"{table.path} {cause}; choose with --field from {listed}")


def read_texts(table: Table, form: Format, fields: list[Field]) -> Iterator[str]:
    """Each record's fields, joined by a line end. An empty record gives an empty text."""
    table = table._replace(fields=tuple(name_of(field).lower() for field in fields))
    wanted = " or ".join(table.fields)
    for place, record in form.rows(table):
        try:
            text = "\n".join(filter(None, [_value(record, field) for field in fields]))
        except KeyError:
            raise PtbError(
                f"{table.path}, {form.place} {place:,}, has no text in {wanted!r}; "
                "mend that record, or choose another --field"
            ) from None
        if len(text) > MAX_RECORD:
            raise PtbError(
                f"{table.path}, {form.place} {place:,}, has more than {MAX_RECORD:,} characters; "
                "cut it up, or save it as a text file"
            )
        yield text


def name_of(field: Field) -> str:
    return ".".join(key.strip() for key in field)


def _other_fields(table: Table, form: Format) -> dict[Field, list[str]]:
    """Parquet gives only the columns that were asked for."""
    first = itertools.islice(form.rows(table._replace(fields=())), 1)
    return {field: [value] for _, record in first for field, value in _leaves(record)}


def _leaves(value: Any, field: Field = ()) -> Iterator[tuple[Field, str]]:
    if len(field) > 8 or isinstance(value, bytes):
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*field, key))
    elif isinstance(value, list):
        for item in value[:SAMPLE_ROWS]:
            if not isinstance(item, list):
                yield from _leaves(item, field)
    else:
        yield field, "" if value is None else str(value)


def _is_text(values: list[str]) -> bool:
    """Most of it must be, since a column of numbers may have a word such as `Total` in it."""
    filled = [value.strip()[:60] for value in values if value.strip()]
    return 2 * sum(not _NO_TEXT.fullmatch(value) for value in filled) > len(filled)


def _value(value: Any, field: Field) -> str:
    """A field that goes through a list gives a line for each item that has it."""
    for depth, key in enumerate(field):
        if isinstance(value, list):
            holders = (item for item in value if isinstance(item, dict) and key in item)
            return "\n".join(filter(None, [_value(item, field[depth:]) for item in holders]))
        if value is None:
            return ""
        if not isinstance(value, dict) or key not in value:
            raise KeyError(name_of(field))
        value = value[key]
    if isinstance(value, str):
        return value
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list | bytes) for item in items):
        raise KeyError(name_of(field))
    return "\n".join(str(item) for item in items if item is not None)
