"""The manual's examples run, with a tiny corpus in place of PTB and shrunken presets."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import yaml

import ptb
from ptb import config
from ptb.model import cells
from ptb.reader import corpus
from ptb.training import plan
from tests.helpers import CORPUS, ROOT, made_up_names, made_up_paragraphs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHRUNK = {"hidden_size": 8, "num_layers": 1, "max_max_epoch": 1, "batch_size": 8}


def run_line(line, cli):
    words = shlex.split(line, comments=True)
    if words[0] in ("make", "pip", "uv", "source", "python3.14"):
        return
    if words[0] == "echo":
        Path("piped.txt").write_text(words[1])
        words = [*words[3:], "piped.txt"]
    if words[:2] == ["python", "train.py"]:
        words[:2] = ["ptb", "train"]
    assert words[0] == "ptb", line
    words, target = (words[:-2], words[-1]) if words[-2] == ">" else (words, "output.txt")
    result = cli(*words[1:])
    assert result.status == 0, f"{line}\n{result.err}"
    Path(target).write_text(result.out)


def test_examples_run(cli, tmp_path, monkeypatch):
    (tmp_path / "presets").mkdir()
    for preset in config.PRESETS.glob("*.yaml"):
        shrunk = yaml.safe_load(preset.read_text()) | SHRUNK
        (tmp_path / "presets" / preset.name).write_text(yaml.safe_dump(shrunk))
    monkeypatch.setattr(config, "PRESETS", tmp_path / "presets")
    monkeypatch.setattr(corpus, "download", lambda: CORPUS)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "tests/data", "tests/data")
    Path("book.txt").write_text("“The fox didn’t stay,” said the baker.\n" * 200, "utf-8")
    Path("sentences.txt").write_text("The fox stays.\n")
    Path("reading-times.txt").write_text("300\n310\n350\n")
    shutil.copytree(CORPUS, "notes", ignore=shutil.ignore_patterns("*.valid.*", "*.test.*"))
    Path("more.txt.gz").write_bytes(gzip.compress(b"More text.\n"))
    monkeypatch.setattr(plan, "MOST_PASSES", 1)
    monkeypatch.setattr(cells, "CELLS", dict(cells.CELLS))
    Path("names.txt").write_text("\n".join(made_up_names(300)))
    reviews = "".join(f'{n},Ann,"{text}"\n' for n, text in enumerate(made_up_paragraphs(30)))
    Path("reviews.csv").write_text(f"id,author,review\n{reviews}", "utf-8")
    Path("nbest.txt").write_text("utt-1 the fox\n")

    for page in PAGES:
        names = {}
        for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            if language == "python":
                exec(code, names)
            elif language == "sh":
                for line in code.splitlines():
                    run_line(line, cli)
    assert Path("saved/saved_model.pb").exists()
    untrained = ptb.train("quick", cell="elman", out="untrained", max_steps=0).run
    assert ptb.load("runs/elman").evaluate().loss < ptb.load(untrained).evaluate().loss


def test_every_key_is_documented_as_declared():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    for key, field in config.Config.model_fields.items():
        default = yaml.safe_dump(field.default).splitlines()[0]
        assert f"| `{key}` | {default} | {field.description} |" in page


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"
