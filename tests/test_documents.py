"""Tables and records, lists, and the ends of documents."""

import collections
import csv
import gzip
import io
import json
import random
import re
import tempfile
import textwrap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptb
from ptb.errors import PtbError
from ptb.reader import lines, records, tables
from tests.helpers import (
    CORPUS,
    ROOT,
    Command,
    assert_same_run,
    clean_splits,
    made_up_names,
    made_up_paragraphs,
    read_splits,
    splits_of,
    train_arguments,
    train_tiny,
    write_files,
)

DOCUMENTS = [text.replace(". ", '; "so",\n\n  ', 1) for text in made_up_paragraphs(60)]


def table(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


ROWS = [(n, text) for n, text in enumerate(DOCUMENTS)]
RECORDS = [{"id": n, "text": text} for n, text in ROWS]
FORMS = [
    {"a.csv": table([("id", "review"), *ROWS])},
    {
        "b.csv": "\ufeff"
        + table([("Reviews", ""), (), ("ID", " TEXT"), ("", ""), *ROWS], delimiter=";")
    },
    {"c.csv": table([["text"], *([text.replace("\n", "\r\n")] for text in DOCUMENTS)])},
    {"a.tsv": table([("id", "text"), *ROWS], delimiter="\t")},
    {"a.json": json.dumps(RECORDS, indent=1)},
    {"b.json": json.dumps(DOCUMENTS)},
    {"a.jsonl.gz": gzip.compress(json_lines({"body": {"content": t}} for t in DOCUMENTS).encode())},
    {"AA/wiki_00": json_lines(record | {"title": "A title"} for record in RECORDS)},
    {
        "README.md": "About",
        "dataset_infos.json": '{"default": {"description": "a", "citation": "b"}}',
        "data/train-00000-of-00001.parquet": parquet({"label": ["a"] * 60, "text": DOCUMENTS}),
    },
    {"a.parquet.gz": gzip.compress(parquet({"content": DOCUMENTS}))},
    {"a.txt": "\n<|endoftext|>\n".join(DOCUMENTS) + "<|endoftext|>"},
]


@pytest.mark.parametrize("files", FORMS, ids=lambda files: list(files)[-1])
def test_every_form_gives_the_same_ids(files, tmp_path, monkeypatch):
    def ids(folder):
        vocabulary, tokens = read_splits(folder, "characters")
        return {s: vocabulary.encode(t.types)[t.codes].tolist() for s, t in tokens.items()}

    folder = {f"{n:02}.txt": text for n, text in enumerate(DOCUMENTS)}
    expected = ids(write_files(tmp_path / "folder", folder))
    monkeypatch.setattr(lines, "CHUNK", 700)  # so that records and marks lie across chunks
    assert ids(write_files(tmp_path / "other", files)) == expected


def test_each_of_many_documents_ends_in_eod_and_is_in_one_split(tmp_path):
    write_files(tmp_path, FORMS[0])
    texts = clean_splits(tmp_path)
    found = [text for split in texts.values() for text in split.split("\n\0")[:-1]]
    assert sorted(found) == sorted(DOCUMENTS)
    vocabulary, tokens = read_splits(tmp_path)
    words = [tokens["test"].types[code] for code in tokens["test"].codes]
    assert words[0] == words[-1] == "<eod>" in vocabulary
    assert tokens["test"].size == len(texts["test"].replace("\0", "").encode())
    assert "<eod>" not in read_splits(tmp_path, mark_documents=False)[0]
    assert "<eod>" not in read_splits(CORPUS)[0]


def whole_text(path, **options):
    splits = splits_of(
        path, valid=CORPUS / "ptb.valid.txt", test=CORPUS / "ptb.test.txt", **options
    )
    return "".join(splits["train"].chunks())


def test_fields_are_joined_and_go_inside(tmp_path):
    record = {"Ask": "a", "input": "", "reply": {"parts": [{"x": "b"}, {"x": 1.50}]}, "tags": ["c"]}
    write_files(tmp_path, {"a.json": json.dumps([record])})
    assert whole_text(tmp_path, field=["ask", "input", "reply.parts.x", "tags"]) == "a\nb\n1.5\nc\n"


@pytest.mark.parametrize(
    ("name", "content", "field", "text"),
    [
        ("a.csv", "id,type,body\n1,image,a\n2,text,b\n", "body", "a\nb\n"),
        ("a.csv", "review,,score\na,,1\nb,x,2\n", "review", "a\nb\n"),
        ("a.csv", ",review\n0,a\n1,b\n", None, "a\nb\n"),
        (
            "a.csv",
            'id, day, what\n1, 1 Jan 2024, "a, b"\n2,3 Feb 2024,c\nTotal,,\n',
            None,
            "a, b\nc\n",
        ),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb\n3\tc"\n', None, '"a\nb\nc"\n'),
    ],
)
def test_the_header_and_the_rows_are_found(name, content, field, text, tmp_path):
    assert whole_text(write_files(tmp_path, {name: content}), field=field) == text


def test_a_data_cell_that_reads_text_is_no_header(tmp_path):
    write_files(tmp_path, {"a.csv": "id,type,body\n1,image,a\n2,text,b\n"})
    with pytest.raises(PtbError, match="choose with --field"):
        whole_text(tmp_path)


def test_plain_tsv_keeps_its_quotes(tmp_path):
    write_files(tmp_path, {"a.tsv": 'id\ttext\n1\t"Go," she said\n2\t"Stay\n'})
    assert whole_text(tmp_path) == '"Go," she said\n"Stay\n'


@pytest.mark.parametrize(
    ("name", "content", "field", "cause"),
    [
        ("a.csv", "who,what\nAnn,fine\n", None, r"--field from who \('Ann'\), what \('fine'\)"),
        ("a.parquet", parquet({"a": ["x"], "b": ["y"]}), ["a", "c"], r"no field 'c'.*b \('y'\)"),
        ("a.csv", "id,text\n1,a\n2,b,c\n", None, "line 3, has 3 cells, and its header has 2"),
        ("a.csv", "text,id\na,1\nb\n", None, "line 3, has 1 cells"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', None, "line 3, .*close its quote"),
        ("a.csv", "text,Text\na,b\n", None, "two columns named text"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), None, "line 2, .*--encoding"),
        ("a.csv", "text\na\n".encode("utf-16-le"), None, "line 1, .*--encoding"),
        ("a.jsonl", '{"text": "a"}\n\n{"body": "b"}', None, "line 3, has no text in .*'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b"\n{"text": "c"}', None, "line 2, is not JSON"),
        ("a.json", '[{"text": "a"},', None, "ends before its array does"),
        ("a.json", "[" * 9999, None, "is not JSON"),
        ("a.jsonl", json.dumps({"text": "a" * 2000}), None, "line 1, has more than 1,000"),
        ("a.jsonl", '{"text": "' + "a" * 10**6, None, "longer than 20,000"),
        ("a.parquet", parquet({"text": DOCUMENTS})[:-30], None, "is damaged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_table_is_named_with_its_place(name, content, field, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD", 1000)
    monkeypatch.setattr(tables, "MAX_RECORD", 20_000)
    with pytest.raises(PtbError, match=f"{name}.*{cause}"):
        splits_of(write_files(tmp_path, {name: content}) / name, field=field)


def test_what_no_text_may_hold_is_replaced_and_counted(tmp_path):
    odd = [{"text": "a\0b"}, {"text": "c\ud800"}, {"text": None}]
    write_files(tmp_path, {"a.jsonl": json_lines([*RECORDS, *odd])})
    notes = ptb.train(data=tmp_path, dry_run=True).notes
    assert "replaced 2 NULs or broken characters with U+FFFD" in notes
    assert "empty records left out: 1" in notes
    assert whole_text(tmp_path).endswith("a\ufffdb\n\0c\ufffd\n\0")


@pytest.mark.parametrize("stray", ['{"text": {"ok": "OK", "no": "No"}}', '{"text": "a"}\n{"b"'])
def test_one_stray_file_in_a_folder_is_a_named_skip(stray, tmp_path):
    write_files(tmp_path, {"notes.txt": "\n".join(DOCUMENTS), "ui.json": stray})
    report = ptb.train(data=tmp_path, dry_run=True)
    assert list(report.skipped) == [tmp_path / "ui.json"]
    assert f"skipped {tmp_path / 'ui.json'}" in str(report)


def test_a_file_that_fails_late_leaves_nothing_behind(tmp_path):
    late = json_lines([{"text": "stray"}] * 200) + "{"
    write_files(tmp_path, {"a.jsonl": late, "b.txt": "\n".join(DOCUMENTS)})
    assert whole_text(tmp_path) == "\n".join(DOCUMENTS) + "\n"


def test_a_zero_width_space_comes_back_from_subwords_and_is_no_part_of_a_word(tmp_path):
    write_files(tmp_path, {"a.txt": "\n".join(DOCUMENTS).replace("fox", "f\u200box")})
    vocabulary, tokens = read_splits(tmp_path, "subwords")
    assert any("\u200b" in token for token in tokens["train"].types)
    assert "fox" in read_splits(tmp_path, "words")[0]
    assert vocabulary.subword_model


SENTENCES = [s for p in made_up_paragraphs(40) for s in p.replace(". ", ".\n").split("\n")]
BARE = [re.sub(r"[^\w ]", "", sentence) for sentence in SENTENCES]
NAMES = made_up_names(200)


@pytest.mark.parametrize(
    ("lines", "tokenizer"),
    [
        (NAMES, "characters"),
        ([f"{name}\n" for name in sorted(NAMES)], "characters"),
        ([f"{name.title()} Inc." for name in NAMES], "characters"),
        ([f"CC(=O)N{name.upper()}c1ccc(O)cc1{n}" for n, name in enumerate(NAMES)], "characters"),
        ([line.title() for line in BARE], "subwords"),
        (SENTENCES, None),
        ([line.lower() for line in BARE], None),
        ([line.upper() for line in BARE], None),
        ([line + "\n" * (n % 4 == 3) for n, line in enumerate(BARE)], None),  # stanzas
        ([f"{name.title()}: {line[:20]}" for name, line in zip(NAMES, BARE, strict=False)], None),
        ((ROOT / "ptb/model/weights.py").read_text().replace("\n\n", "\n").splitlines(), None),
        (textwrap.wrap(" ".join(SENTENCES), 70), None),
        (NAMES[:9], None),
    ],
    ids=lambda value: value[1][:20] if isinstance(value, list) else str(value),
)
def test_which_texts_are_lists(lines, tokenizer, tmp_path):
    write_files(tmp_path, {"a.txt": "\n".join(lines)})
    config = ptb.train(data=tmp_path, dry_run=True).config
    assert config.lines_are_documents == bool(tokenizer)
    assert config.tokenizer == (tokenizer or "subwords")
    assert bool(config.trace_decay) != bool(tokenizer)


def test_a_list_is_the_same_sorted_or_shuffled_or_as_a_column(tmp_path):
    files = {"a.txt": "\n".join(NAMES), "b.txt": " \r\n\r\n".join(sorted(NAMES))}
    write_files(tmp_path, files | {"c.csv": table([("name", "count"), *((n, 3) for n in NAMES)])})
    a, b, c = (clean_splits(path, lines_are_documents=True) for path in sorted(tmp_path.iterdir()))
    assert a == b == c
    assert sorted("".join(a.values()).split()) == sorted(NAMES)
    assert ptb.train(data=tmp_path / "c.csv", dry_run=True).config.lines_are_documents
    assert not ptb.train(
        data=tmp_path, dry_run=True, lines_are_documents=False
    ).config.lines_are_documents


def test_a_list_scores_alike_in_a_stream_and_a_line_at_a_time(names, tmp_path):
    new = made_up_names(300, seed=1)
    stream = names.evaluate(text=write_files(tmp_path, {"a.txt": "\n".join(new)}) / "a.txt")
    assert stream.tokens == sum(len(name) + 1 for name in new)
    assert names.score(" kalo ") == names.score("kalo")
    alone = -sum(score.log_probability for score in names.score(new)) / stream.tokens
    assert alone == pytest.approx(stream.loss, rel=0.01)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 59), min_size=2, max_size=60), st.integers(0, 99), st.booleans())
def test_each_byte_is_in_one_split_or_in_a_printed_count(numbers, seed, as_a_list):
    chance = random.Random(seed)
    gaps = ["\n", "\n\n", "\n<|endoftext|>\n\n", "\n<|endoftext|>"]
    text = "".join(DOCUMENTS[number] + chance.choice(gaps[seed % 3 :]) for number in numbers)
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), {"a.txt": text})
        report = ptb.train(data=folder, dry_run=True, lines_are_documents=as_a_list)
    counts = re.findall(r"left out ([\d,]+) bytes", str(report))
    left_out = sum(int(count.replace(",", "")) for count in counts)
    assert sum(report.sizes.values()) + left_out == len(text.encode())


def test_a_dry_run_prints_each_file_and_writes_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, FORMS[0] | {"v.txt": "mine"}))
    out = cli("train", "--data", "a.csv", "--valid", "v.txt", "--dry-run").out
    assert re.search(r"a\.csv +CSV, field review +60 +train, test\nv\.txt +text +1 +valid", out)
    assert "planned, roughly: subwords" in out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "v.txt"]


def test_a_dry_run_names_the_split_that_each_file_went_to(tmp_path):
    files = {f"{number}.txt": text for number, text in enumerate(DOCUMENTS)}
    report = ptb.train(data=write_files(tmp_path, files | {"blank.txt": "\n"}), dry_run=True)
    sizes = collections.Counter()
    for row in report.files:
        sizes[row.split] += len(files.get(row.path.name, "").encode()) + row.documents
    assert dict(sizes) == report.sizes | {"none": 0}


def test_a_run_resumes_from_the_files_fields_and_encoding_that_it_began_with(tmp_path, caplog):
    content = table([("who", "what"), *(("Ann", text) for text in DOCUMENTS)]).encode("utf-16")
    data = write_files(tmp_path / "data", {"a.csv": content})
    options = {"field": "what", "encoding": "utf-16", "max_max_epoch": 1}
    unbroken = train_tiny(tmp_path / "unbroken", data=data, **options)
    train_tiny(run := tmp_path / "run", data=data, max_steps=9, **options)
    with pytest.raises(PtbError, match="--field or --encoding differs"):
        train_tiny(run, data=data, **options | {"field": "who"})
    moved = write_files(data.rename(tmp_path / "moved"), {"new.txt": "New".encode("utf-16")})
    train_tiny(run, data=moved, max_steps=12, max_max_epoch=1)
    assert "leaves out 1 newer" in caplog.text
    assert_same_run(ptb.train(out=run).run, unbroken.run)
    assert ptb.load(run).evaluate().perplexity == unbroken.test_perplexity


def test_the_commands_own_log_is_not_read(tmp_path):
    write_files(tmp_path, {"a.txt": "\n".join(DOCUMENTS)})
    arguments = train_arguments(tmp_path / "run", "--max-steps", 2, data=tmp_path)
    setup = "print('a first line', flush=True)"
    for _ in range(2):
        command = Command(arguments, tmp_path / "train.log", setup=setup)
        assert command.wait() == 0, command.output
    assert ptb.load(tmp_path / "run").run.manifest.files == {"train": [(0, "a.txt")]}


def test_rows_above_a_header_are_counted(tmp_path):
    for title, notes in (
        ("", []),
        ("Reviews,\n\nOf May,\n", ["rows left out above a table's header: 2"]),
    ):
        write_files(tmp_path, {"a.csv": title + table([("id", "text"), *ROWS])})
        assert [x for x in ptb.train(data=tmp_path, dry_run=True).notes if "header" in x] == notes


def test_holding_out_the_end_takes_the_last_documents(tmp_path):
    texts = clean_splits(write_files(tmp_path, FORMS[0]), hold_out="end")
    assert "".join(texts.values()).split("\n\0")[:-1] == DOCUMENTS
