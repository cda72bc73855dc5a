"""Text that we hold out is never text that the weights have seen."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptb
from ptb.reader import ranges
from tests.helpers import (
    assert_same_run,
    clean_splits,
    made_up_names,
    made_up_paragraphs,
    train_tiny,
    write_files,
)

PARAGRAPHS = [f"{n}. {text}" for n, text in enumerate(made_up_paragraphs(400))]
QUICK = {"tokenizer": "characters", "max_steps": 0}


def shared_share(held_out, training):
    """Of the held-out text's stretches of 120 characters."""
    stretches = [held_out[start : start + 120] for start in range(0, len(held_out) - 120, 20)]
    assert len(stretches) > 20
    return np.mean([stretch in training for stretch in stretches])


def text_of(model, split, data=None):
    stream = model.run.read_split(split, data)
    return model.run.tokenizer(True).join(model.vocabulary.decode(stream[np.arange(len(stream))]))


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "<|endoftext|>".join(PARAGRAPHS * 2)},
        {
            "a.txt": "<|endoftext|>".join(
                f"{n} {p}" for n, p in enumerate(PARAGRAPHS * 2) if p[250:]
            )
        },
        {"a.txt": "\n".join(PARAGRAPHS * 2)},
        {"a.txt": " ".join(PARAGRAPHS * 5)},
        {"a.txt": "\n".join(PARAGRAPHS), "b.txt": "\n".join(PARAGRAPHS)},
    ],
    ids=["documents", "near copies", "one text", "one line", "two files"],
)
def test_a_corpus_that_repeats_itself(files, tmp_path):
    texts = clean_splits(write_files(tmp_path, files))
    for split in ("valid", "test"):
        assert shared_share(texts[split], texts["train"]) < 0.03
    notes = "\n".join(ptb.train(data=tmp_path, dry_run=True).notes)
    assert "repeat earlier ones" in notes
    assert "copies of held-out text" in notes
    assert "flatters" not in notes


def test_a_file_that_joins_all_the_others(tmp_path):
    chapters = ["\n".join(PARAGRAPHS[n : n + 4]) for n in range(0, 400, 4)]
    write_files(tmp_path, {f"{n}.txt": x for n, x in enumerate([*chapters, "\n".join(chapters)])})
    texts = clean_splits(tmp_path)
    assert shared_share(texts["test"], texts["train"]) < 0.03


def test_a_template_makes_no_document_a_copy(tmp_path):
    documents = [
        f"{PARAGRAPHS[0]} {PARAGRAPHS[1]}\n{n}" if n % 3 == 0 else PARAGRAPHS[n]
        for n in range(3, 400)
    ]
    report = ptb.train(
        data=write_files(tmp_path, {"a.txt": "<|endoftext|>".join(documents)}), dry_run=True
    )
    assert "copies of held-out" not in str(report)


def test_a_text_with_no_repeats_loses_nothing_and_gets_no_warning(tmp_path):
    text = "\n".join(PARAGRAPHS) + "\n"
    report = ptb.train(data=write_files(tmp_path, {"a.txt": text}), dry_run=True)
    assert report.notes == ["held out valid and test in blocks from across the text (hold_out)"]
    assert sum(report.sizes.values()) == len(text.encode())


def test_a_text_that_is_all_repeats_says_that_it_flatters(tmp_path):
    write_files(tmp_path, {"a.txt": f"{PARAGRAPHS[0]}\n" * 200})
    assert "100% of the test text is training" in str(ptb.train(data=tmp_path, dry_run=True))


def test_a_list_with_repeats_is_tested_on_new_lines(tmp_path):
    lines = random.Random(0).choices(made_up_names(108), k=2000)
    write_files(tmp_path, {"a.txt": "\n".join(lines)})
    texts = clean_splits(tmp_path, lines_are_documents=True)
    train, valid, test = (text.split() for text in texts.values())
    assert len(set(train)) + len(valid) + len(test) == len(set(lines))
    assert len(train) == sum(line in train for line in lines) > 1500  # they keep their frequencies


@pytest.mark.parametrize("gap", ["\n", "<|endoftext|>"])
def test_a_text_that_has_grown(gap, tmp_path):
    (data := tmp_path / "a.txt").write_text(gap.join(PARAGRAPHS[:300]), "utf-8")
    first = ptb.load(train_tiny(tmp_path / "first", data=data, **QUICK).run)
    trained_on = text_of(first, "train")
    data.write_text(gap.join(PARAGRAPHS[300:350] + PARAGRAPHS[:300]), "utf-8")
    assert shared_share(text_of(first, "test", data), trained_on) < 0.03

    second = ptb.load(
        train_tiny(tmp_path / "second", data=data, init_from=tmp_path / "first", **QUICK).run
    )
    assert shared_share(text_of(second, "test"), trained_on) < 0.03
    trained_on += text_of(second, "train")
    data.write_text(gap.join(PARAGRAPHS[:150] + PARAGRAPHS[350:]), "utf-8")
    assert shared_share(text_of(second, "test", data), trained_on) < 0.03


def test_fingerprints_pass_through_every_fine_tuning_and_a_resume(tmp_path):
    parts = {
        "a.txt": PARAGRAPHS[:99],
        "b.txt": PARAGRAPHS[99:199],
        "c.txt": PARAGRAPHS[:99] + PARAGRAPHS[300:],
    }
    write_files(tmp_path, {name: "\n".join(lines) for name, lines in parts.items()})
    a = train_tiny(tmp_path / "a", data=tmp_path / "a.txt", **QUICK).run
    b = train_tiny(tmp_path / "b", data=tmp_path / "b.txt", init_from=a, **QUICK).run
    options = {"data": tmp_path / "c.txt", "init_from": b, "max_max_epoch": 1, "epoch_share": 0.01}
    unbroken = train_tiny(tmp_path / "unbroken", **options).run
    assert shared_share(text_of(ptb.load(unbroken), "test"), text_of(ptb.load(a), "train")) < 0.03
    train_tiny(tmp_path / "c", max_steps=3, **options)
    assert_same_run(train_tiny(tmp_path / "c", **options).run, unbroken)
    assert b"fox" not in (a / "fingerprints.npz").read_bytes()


def test_lines_that_were_trained_on_as_text_are_not_held_out_of_a_list(tmp_path):
    (data := tmp_path / "a.txt").write_text("\n".join(made_up_names(900)))
    first = ptb.load(train_tiny(tmp_path / "first", data=data, **QUICK).run)
    second = ptb.load(
        ptb.train(data=data, init_from=tmp_path / "first", out=tmp_path / "second", max_steps=0).run
    )
    assert second.config.lines_are_documents
    assert not set(text_of(second, "test").split()) & set(text_of(first, "train").split())


def test_text_that_the_user_gave_is_scored_whole_and_its_overlap_is_stated(tmp_path, caplog):
    halves = {"train.txt": "\n".join(PARAGRAPHS[:200]), "other.txt": "\n".join(PARAGRAPHS[180:220])}
    write_files(tmp_path, halves)
    data, other = tmp_path / "train.txt", tmp_path / "other.txt"
    model = ptb.load(train_tiny(tmp_path / "run", data=data, valid=other, test=other, **QUICK).run)
    (note, _) = model.run.manifest.notes
    assert 45 < int(note.partition("%")[0]) < 55
    assert model.evaluate(text=other).bytes == other.stat().st_size + 1
    assert "of the given text is training text too" in caplog.text
    data.write_text("\n".join(PARAGRAPHS[:150]), "utf-8")
    with pytest.raises(ptb.PtbError, match="trained on all of this text"):
        model.evaluate(data=data)


PAIRS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 6)).map(lambda p: (p[0], sum(p))))


@given(PAIRS, PAIRS)
def test_ranges_are_sets_of_bytes(a, b):
    def members(pairs):
        return [place for start, stop in pairs for place in range(start, stop)]

    left, right = ranges.ranges_of(*a), ranges.ranges_of(*b)
    rest = sorted(set(members(a)) - set(members(b)))
    assert members(found := ranges.without(left, right)) == rest
    assert members(ranges.common(left, right)) == sorted(set(members(a)) & set(members(b)))
    assert [ranges.place_of(found, number) for number in range(len(rest))] == rest
    assert ranges.bytes_before(found, np.array(rest)).tolist() == list(range(len(rest)))
