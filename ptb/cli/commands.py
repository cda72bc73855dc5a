"""Each command checks what it can, starts TensorFlow, calls the library and prints the result."""

import dataclasses
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

import ptb
from ptb.cli.lesson import format_lesson
from ptb.cli.output import print_json
from ptb.cli.progress import ProgressDisplay
from ptb.cli.scoring import open_input, print_scores
from ptb.cli.startup import start_tensorflow
from ptb.config import config_name, load_config, unique_settings
from ptb.errors import PtbError
from ptb.figures.reshaping import draw_reshaping
from ptb.run.folder import Checkpoint
from ptb.run.saved import SavedRun

if TYPE_CHECKING:
    from ptb.inference.model import Model


def train(args: Namespace) -> None:
    """Train a model, or resume its run."""
    if bad := [setting for setting in args.set if "=" not in setting]:
        raise PtbError(f"--set takes KEY=VALUE, not {bad[0]!r}")
    settings = unique_settings([setting.split("=", 1) for setting in args.set], "--set")
    config = load_config(args.config, settings)
    start_tensorflow()
    with ProgressDisplay() as display:
        result = ptb.train(
            config,
            data=args.data,
            out=args.out or f"runs/{config_name(args.config)}",
            max_steps=args.max_steps,
            init_from=args.init_from,
            tensorboard=args.tensorboard,
            observer=display,
        )
    if result.test_perplexity is not None:
        print(f"Valid perplexity: {result.valid_perplexity:.3f}")
        print(f"Test perplexity: {result.test_perplexity:.3f}")
    elif not result.complete:
        print(f"Stopped at step {result.step:,}{display.so_far}; without --max-steps it goes on.")


def evaluate(args: Namespace) -> None:
    """Report perplexity."""
    models = _load(args.runs, args.checkpoint)
    result = ptb.evaluate(
        models,
        args.split,
        data=args.data,
        text=args.text,
        as_is=args.as_is,
        cache=args.cache,
        dynamic=args.dynamic,
    )
    if args.json:
        print_json(dataclasses.asdict(result) | {"adapted": bool(result.adaptation)})
        return
    for run, settings in zip(args.runs, result.adaptation, strict=False):
        chosen = ", ".join(f"{key} {value:g}" for key, value in settings.items())
        print(f"Chosen for {run} on the validation text: {chosen}")
    notes = [f"{result.tokens:,} tokens", f"{result.oov:,} out of vocabulary"]
    notes += [f"ensemble of {len(args.runs)}"] * (len(args.runs) > 1)
    notes += ["adapted"] * bool(result.adaptation)
    subject = "Text" if args.text else args.split.capitalize()
    print(f"{subject} perplexity: {result.perplexity:.3f} ({', '.join(notes)})")


def score(args: Namespace) -> None:
    """Score each line of a file or of standard input."""
    file = open_input(args.file)
    print_scores(_load([args.run])[0], file, args)


def predict(args: Namespace) -> None:
    """Show the likeliest next words."""
    predictions = _load([args.run])[0].predict(args.prefix, args.top, as_is=args.as_is)
    if args.json:
        print_json([prediction._asdict() for prediction in predictions])
        return
    for prediction in predictions:
        print(f"{prediction.probability:.6f}  {prediction.word}")


def generate(args: Namespace) -> None:
    """Sample text."""
    names = ("samples", "temperature", "top_k", "top_p", "seed", "allow_unk", "as_is")
    options = {name: getattr(args, name) for name in names}
    texts = _load([args.run])[0].generate(args.prompt, args.words, **options)
    if args.json:
        print_json(texts)
    else:
        print("\n\n".join(text.removesuffix("\n") for text in texts))


def explain(args: Namespace) -> None:
    """Work one batch through, from ids to perplexity."""
    window = args.batch_size, args.num_steps, args.row, args.data
    if args.run:
        lesson = _load([args.run])[0].explain(*window)
    else:
        start_tensorflow()
        lesson = ptb.explain_untrained(*window)
    if args.figure:
        sizes = lesson.hidden_size, lesson.logits_shape[1]
        draw_reshaping(lesson.input_words, lesson.target_words, *sizes, args.figure)
    if args.json:
        print_json(dataclasses.asdict(lesson))
    else:
        print(format_lesson(lesson))


def plot(args: Namespace) -> None:
    """Draw learning curves, side by side."""
    ptb.plot(args.runs, args.out)
    print(f"Wrote {args.out}", file=sys.stderr)


def import_tf1(args: Namespace) -> None:
    """Turn a checkpoint of the TF1 tutorial into a run."""
    start_tensorflow()
    print(f"Wrote {ptb.import_tf1(args.checkpoint, args.data, args.out)}", file=sys.stderr)


def export(args: Namespace) -> None:
    """Write a SavedModel or an ONNX model."""
    ptb.export(_load([args.run])[0], args.out, args.format)
    print(f"Wrote {args.out}", file=sys.stderr)


def download(args: Namespace) -> None:
    """Fetch and verify the Penn Treebank."""
    print(ptb.download(args.source, args.out))


def _load(paths: list[str], checkpoint: Checkpoint = "best") -> list["Model"]:
    runs = [SavedRun.open(path) for path in paths]  # a wrong path need not wait for TensorFlow
    start_tensorflow()
    return [ptb.Model(run, checkpoint) for run in runs]
