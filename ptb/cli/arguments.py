"""The commands and their options."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ptb.cli import commands
from ptb.config import preset_names
from ptb.version import VERSION


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(suggest_on_error=True, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    return _build_parser().parse_args(argv)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ptb", description="Train and use an LSTM language model.")
    parser.add_argument("--version", action="version", version=f"ptb-lm {VERSION}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], None]) -> Callable[..., object]:
        name, summary = function.__name__.replace("_", "-"), function.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=function, checkpoint="best", backend="numpy")
        return subparser.add_argument

    own_data = {"metavar": "PATH", "action": "append", "help": "a corpus (default: the run's own)"}
    run = {"metavar": "RUN", "help": "a run folder"}
    as_is = {"action": "store_true", "help": "do not respell the text to fit the vocabulary"}
    as_json = {"action": "store_true", "help": "print JSON"}
    backend = {
        "choices": ("numpy", "tensorflow"),
        "help": "tensorflow can use a GPU (default: numpy)",
    }
    field = {
        "action": "append",
        "metavar": "NAME",
        "help": "a table's field of text; may be repeated",
    }
    encoding = {"metavar": "NAME", "help": "of the files, such as cp1252 (default: utf-8)"}

    add = command(commands.train)
    presets = f"a YAML file, or one of: {', '.join(preset_names())} (default: suit the text)"
    add("--config", "--model", metavar="NAME_OR_PATH", help=presets)
    add("--data", nargs="+", metavar="PATH", help="texts, tables or folders (default: PTB)")
    add("--valid", nargs="+", metavar="PATH", help="the validation text (default: held out)")
    add("--test", nargs="+", metavar="PATH", help="the test text (default: held out)")
    add("--field", **field)
    add("--encoding", **encoding)
    add("--dry-run", action="store_true", help="show how the files would be read, and the plan")
    add("--out", "--save_path", metavar="RUN", help="the run folder (default: runs/<name>)")
    add("--minutes", type=float, metavar="M", help="without a config, take about this long")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key")
    add("--max-steps", type=int, metavar="N", help="stop at step N")
    add("--init-from", metavar="RUN", help="start from this run's weights and vocabulary")
    add("--tensorboard", action="store_true", help="also write TensorBoard events")
    add("--data_path", metavar="DIR", help="the tutorial's --data; its default config is small")
    add("--num_gpus", type=int, metavar="N", help="use at most N GPUs (default: all that fit)")
    booleans = {"type": str.lower, "choices": ("true", "t", "1", "false", "f", "0")}
    add("--use_fp16", nargs="?", const="true", **booleans, help=argparse.SUPPRESS)
    add("--nouse_fp16", dest="use_fp16", action="store_const", const="0", help=argparse.SUPPRESS)
    add("--rnn_mode", type=str.lower, choices=("basic", "block", "cudnn"), help=argparse.SUPPRESS)

    add = command(commands.evaluate)
    add("runs", nargs="+", metavar="RUN", help="run folders; several are an ensemble")
    add("--split", choices=("valid", "test"), default="test", help="(default: test)")
    add("--data", **own_data)
    add("--text", metavar="PATH", help="evaluate this file or folder in place of a split")
    add("--field", **field)
    add("--encoding", **encoding)
    add("--backend", **backend)
    add("--checkpoint", choices=("best", "last"), default="best", help="(default: best)")
    add("--cache", action="store_true", help="adapt with a cache of recent words")
    add("--dynamic", action="store_true", help="adapt by learning from the text already scored")
    add("--as-is", **as_is)
    add("--json", **as_json)

    add = command(commands.score)
    add("run", **run)
    add("file", nargs="?", default="-", metavar="FILE", help="(default: standard input)")
    add("--field", **field)
    add("--encoding", **encoding)
    add("--backend", **backend)
    formats = ("sentences", "words", "tokens", "nbest")
    rows = "a row per sentence (default), typed word or token; or Kaldi n-best costs"
    add("--format", choices=formats, default="sentences", help=rows)
    add("--context", action="store_true", help="carry state between lines, up to a blank one")
    add("--closed-vocabulary", action="store_true", help="do not charge unknown words' spelling")
    add("--as-is", **as_is)
    add("--json", action="store_true", help="print JSON Lines")

    add = command(commands.predict)
    add("run", **run)
    add("prefix", nargs="?", metavar="PREFIX", help="(default: each line of standard input)")
    add("--top", type=int, default=10, metavar="N", help="words to show (default: 10)")
    add("--backend", **backend)
    add("--as-is", **as_is)
    add("--json", **as_json)

    add = command(commands.generate)
    add("run", **run)
    add("--prompt", default="", metavar="TEXT", help="the text to go on from")
    add("--words", type=int, metavar="N", help="the most tokens (default: a document, or else 50)")
    add("--stop", action="append", default=[], metavar="TEXT", help="end a sample before this text")
    add("--novel", action="store_true", help="draw again in place of a copy of the run's text")
    add("--samples", type=int, default=1, metavar="N", help="texts to draw (default: 1)")
    add("--temperature", type=float, default=1.0, metavar="T", help="0 is greedy (default: 1)")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest words")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest words that sum to P")
    add("--seed", type=int, metavar="S", help="the same seed gives the same text")
    add("--allow-unk", action="store_true", help="let <unk> be drawn")
    add("--backend", **backend)
    add("--as-is", **as_is)
    add("--json", **as_json)

    add = command(commands.explain)
    add("run", nargs="?", metavar="RUN", help="a run folder (default: an untrained small model)")
    add("--data", **own_data)
    add("--batch-size", type=int, default=4, metavar="B", help="(default: 4)")
    add("--num-steps", type=int, default=5, metavar="T", help="(default: 5)")
    add("--row", type=int, default=0, metavar="R", help="the row to work out (default: 0)")
    add("--figure", metavar="FILE", help="draw the reshaping, as .png, .svg or .pdf")
    add("--json", **as_json)

    add = command(commands.plot)
    add("runs", nargs="+", metavar="RUN", help="run folders")
    add("--out", metavar="FILE", help="a .png, .svg or .pdf file")
    add("--json", **as_json)

    add = command(commands.import_tf1)
    add("checkpoint", metavar="CHECKPOINT", help="its prefix, one of its files, or its folder")
    add("--data", metavar="PATH", help="the corpus that it was trained on (default: PTB)")
    add("--out", required=True, metavar="RUN", help="the run folder to make")
    add(
        "--num-layers", type=int, metavar="N", help="layers that share one cell (default: best fit)"
    )

    add = command(commands.export)
    add("run", **run)
    add("out", metavar="DIR", help="a new folder")
    add("--format", choices=("savedmodel", "onnx"), default="savedmodel")

    add = command(commands.download)
    add("--from", dest="source", metavar="PATH_OR_URL", help="a folder or a tar archive")
    add("--out", metavar="DIR", help="(default: data/ in a checkout, else the user's cache)")
    return parser
