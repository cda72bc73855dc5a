"""After each fault, a run goes on to the unbroken result, or stops and names the cause."""

import functools
import json
import os
import random
import shutil
import signal
import time

import numpy as np
import pytest

import ptb
from ptb.errors import DamagedError
from ptb.run.archive import read_archive, write_archive
from ptb.run.records import FORMAT
from tests.helpers import (
    CORPUS,
    DROPOUT,
    ROOT,
    Command,
    assert_same_run,
    contents,
    train_arguments,
    train_tiny,
    wait_until,
    write_words,
)

KILLS = int(os.environ.get("PTB_TEST_KILLS", "4"))
SAVE_OFTEN = "import ptb.training.recorder as r; r.SAVE_EVERY_SECONDS = 0"  # so kills hit saves
SLOW_STEPS = """
import time, ptb.training.display as p
p.ProgressDisplay.stepped = lambda *_: (print("step", flush=True), time.sleep(0.1))"""
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))"


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.fixture(params=[flip_a_bit, truncate])
def damage(request):
    return request.param


def test_random_kills(trained, tmp_path):
    """Each run is killed twice, in its first writes or its steps, and then runs to its end."""
    chance = random.Random(0)
    for number in range(KILLS // 2):
        run = tmp_path / f"run{number}"
        arguments = train_arguments(run, **DROPOUT)
        # Right after an epoch's last step come its three writes, so aim there more often.
        for step in sorted(chance.sample([*range(165), *[-1, 54, 109, 164] * 10], 2)):
            command = Command(arguments, tmp_path / "log", setup=SAVE_OFTEN)
            wait_until(functools.partial(has_reached, run, step))
            time.sleep(chance.uniform(0, 0.02))
            command.process.kill()
            assert command.wait() == -signal.SIGKILL, command.output
        assert_same_run(train_tiny(run, **DROPOUT).run, trained)
        assert not list(run.glob(".*partial"))


def has_reached(run, step):
    if step < 0:
        return run.exists()
    return any(int(path.stem.removeprefix("state-")) >= step for path in run.glob("state-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_save_and_a_second_trainer_is_refused(number, trained, tmp_path):
    run = tmp_path / "run"
    command = Command(train_arguments(run, **DROPOUT), tmp_path / "log", setup=SLOW_STEPS)
    wait_until(lambda: "step" in command.output)
    with pytest.raises(ptb.PtbError, match="another process is training"):
        train_tiny(run, **DROPOUT)
    assert ptb.load(run, "last").evaluate().tokens == 208
    command.send(number)
    assert command.wait() == 128 + number
    steps = command.output.count("step\n")
    assert f"saved at step {steps}." in command.output
    assert (run / f"state-{steps:010d}.npz").exists()
    assert_same_run(train_tiny(run, **DROPOUT).run, trained)


def test_full_disk_during_a_save(stopped, trained, tmp_path):
    before = contents(stopped)
    command = Command(train_arguments(stopped, **DROPOUT), tmp_path / "log", setup=SMALL_DISK)
    assert command.wait() == 2
    assert "cannot write" in command.output
    assert contents(stopped) == before
    assert_same_run(train_tiny(stopped, **DROPOUT).run, trained)


def test_full_disk_during_an_export(trained, tmp_path):
    command = Command(["export", trained, tmp_path / "saved"], tmp_path / "log", setup=SMALL_DISK)
    assert command.wait() == 2
    assert "cannot write" in command.output
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_folder_that_cannot_be_made(cli, trained, tmp_path):
    (tmp_path / "file").write_text("mine")
    out = tmp_path / "file/inside"
    for arguments in (train_arguments(out), ["export", trained, out]):
        result = cli(*arguments)
        assert result.status == 2
        assert f"cannot write {out}" in result.err


@pytest.mark.parametrize("name", ["config.yaml", "run.json", ".hidden"])
def test_a_folder_with_other_files_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(ptb.PtbError, match=r"holds other files|not ptb-lm's"):
        train_tiny(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"mine": 1}')]


def test_the_figures_follow_the_weights_when_best_is_moved(tmp_path):
    (tmp_path / "text.txt").write_text("a b c\n" * 90 + "c b a\n" * 10)  # it only gets worse
    options = {"data": tmp_path / "text.txt", "hold_out": "end", "learning_rate": 0.1}
    options |= {"max_epoch": 3}
    first = train_tiny(tmp_path / "run", **options)
    (first.run / "best.npz").rename(tmp_path / "best.npz")
    again = train_tiny(first.run, **options)
    assert again.test_perplexity > first.test_perplexity
    assert again.test_perplexity == pytest.approx(ptb.load(first.run).evaluate().perplexity)
    (tmp_path / "best.npz").rename(first.run / "best.npz")
    assert train_tiny(first.run, **options).test_perplexity == first.test_perplexity


def test_damaged_files_that_can_be_made_again(damage, cli, stopped, trained):
    for name in ("state-0000000070.npz", "metrics.jsonl", "config.yaml"):
        damage(stopped / name)
    result = cli(*train_arguments(stopped, **DROPOUT))
    assert "going back to the state at step 55" in result.err
    assert "metrics.jsonl was damaged" in result.err
    assert "config.yaml is damaged" in result.err
    assert_same_run(stopped, trained)
    assert (stopped / "config.yaml").read_bytes() == (trained / "config.yaml").read_bytes()


@pytest.mark.parametrize(
    "pattern", ["run.json", "vocab.txt", "best.npz", "fingerprints.npz", "state-*"]
)
def test_damaged_files_that_cannot(pattern, damage, stopped):
    for path in stopped.glob(pattern):
        damage(path)
    before = contents(stopped)
    with pytest.raises(DamagedError, match=pattern.rstrip("*")):
        train_tiny(stopped, **DROPOUT)
    assert contents(stopped) == before


def test_lost_states_do_not_start_afresh(stopped):
    for path in stopped.glob("state-*"):
        path.unlink()
    with pytest.raises(DamagedError, match="no whole training state"):
        train_tiny(stopped, **DROPOUT)
    assert ptb.load(stopped).evaluate().perplexity < 34
    with pytest.raises(ptb.PtbError, match="no last weights"):
        ptb.load(stopped, "last")


def test_no_flipped_bit_changes_an_archive_unnoticed(tmp_path):
    path, arrays = tmp_path / "a.npz", {"w": np.float32([[1, 2], [3, 4]])}
    write_archive(path, arrays, {"step": 7})
    whole, noticed = path.read_bytes(), 0
    for bit in range(8 * len(whole)):
        path.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        try:
            np.testing.assert_equal(read_archive(path, {"w": (2, 2)}), (arrays, {"step": 7}))
        except DamagedError:
            noticed += 1
    assert noticed > 4 * len(whole)


def test_a_newer_format(stopped):
    manifest = json.loads((stopped / "run.json").read_text())
    (stopped / "run.json").write_text(json.dumps(manifest | {"format": FORMAT + 1}))
    with pytest.raises(ptb.PtbError, match=rf"format {FORMAT + 1}.*upgrade"):
        ptb.load(stopped)


def test_someone_elses_run_runs_no_code(stopped, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with np.load(stopped / "best.npz") as archive:
        members = dict(archive) | {"embedding": np.full((34, 12), Trap())}
    np.savez(stopped / "best.npz", **members)
    with pytest.raises(DamagedError):
        ptb.load(stopped)
    assert not (tmp_path / "sprung").exists()


def test_someone_elses_links_lead_no_write_outside(stopped, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    for name in ("metrics.jsonl", "config.yaml", "curves.png", "state-0000000110.npz"):
        (stopped / name).unlink(missing_ok=True)
        (stopped / name).symlink_to(outside)
    assert train_tiny(stopped, **DROPOUT).complete
    (stopped / ".lock").unlink(missing_ok=True)
    (stopped / ".lock").symlink_to(outside)
    with pytest.raises(ptb.PtbError):
        train_tiny(stopped, **DROPOUT)
    assert outside.read_text() == "mine"


def test_a_moved_run_works_without_its_corpus(tmp_path):
    data = write_words(tmp_path / "text.txt", 20, 500)
    run = train_tiny(tmp_path / "run", data=data, max_steps=3).run
    expected = ptb.load(run).score("w1 w2")
    model = ptb.load(run.rename(tmp_path / "moved"))
    data.write_text("changed")
    with pytest.raises(ptb.PtbError, match="has changed"):
        model.evaluate()
    data.unlink()
    assert model.score("w1 w2") == expected
    with pytest.raises(ptb.PtbError, match="give --data"):
        model.evaluate()


@pytest.mark.parametrize("name", ["whitespace", "words", "characters", "tuned"])
def test_a_format_1_run_on_one_wrapped_file_keeps_its_figures(name, cli, tmp_path):
    case = ROOT / "tests/data/run-format-1-book"
    expected = json.loads((case / "expected.json").read_text())[name]
    run, book = shutil.copytree(case / name, tmp_path / "run"), case / "book.txt"
    assert ptb.load(run).evaluate(data=book).perplexity == pytest.approx(expected["stopped"], 1e-5)
    settings = {"max_max_epoch": 1, "learning_rate": 0.1}
    settings |= {} if name == "tuned" else {"tokenizer": name}
    result = cli(*train_arguments(run, data=book, **settings))
    assert "damaged" not in result.err
    assert float(result.out.split()[-1]) == pytest.approx(expected["finished"], 1e-4)


@pytest.mark.parametrize(
    ("number", "log_probability", "bits"), [(2, -25.11699, 1.6609), (3, -25.41279, 1.6576)]
)
def test_a_planned_run_of_each_format_opens_scores_and_resumes(
    number, log_probability, bits, tmp_path
):
    run = shutil.copytree(ROOT / f"tests/data/run-format-{number}", tmp_path / "run")
    score = ptb.load(run).score("She sees the old fox.")
    assert score.log_probability == pytest.approx(log_probability, abs=1e-4)
    result = ptb.train(data=ROOT / "tests/data/run-format-1-book/book.txt", out=run)
    assert result.test_bits_per_byte == pytest.approx(bits, abs=1e-3)
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT


def test_a_list_of_format_4_opens_knows_its_text_and_resumes(tmp_path):
    case = shutil.copytree(ROOT / "tests/data/run-format-4", tmp_path / "case")
    model = ptb.load(case / "run")
    assert model.score("kalomi").log_probability == pytest.approx(-18.88457, abs=1e-4)
    assert all(map(model.run.seen.everything.knows, (case / "names.txt").read_text().split()))
    result = ptb.train(data=case / "names.txt", out=case / "run")
    assert result.test_bits_per_byte == pytest.approx(3.8907, abs=1e-3)


def test_format_1_opens_scores_and_resumes(tmp_path):
    run = shutil.copytree(ROOT / "tests/data/run-format-1", tmp_path / "run")
    score = ptb.load(run).score("the quiet fox greets N")
    assert score.log_probability == pytest.approx(-12.79932, abs=1e-4)
    result = ptb.train(run / "config.yaml", data=CORPUS, out=run)
    assert [epoch.step for epoch in result.epochs] == [55, 110, 165]
    assert result.test_perplexity == pytest.approx(6.8625, abs=1e-3)
