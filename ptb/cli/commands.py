"""Each command checks what it can, starts TensorFlow, calls the library and prints the result."""

import dataclasses
import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import ptb
from ptb.cli.feed import batches, open_input
from ptb.cli.output import print_json
from ptb.cli.scoring import print_scores
from ptb.cli.startup import start_tensorflow
from ptb.config import load_config, unique_settings
from ptb.errors import PtbError
from ptb.figures.reshaping import draw_reshaping
from ptb.run.folder import Checkpoint
from ptb.run.saved import SavedRun
from ptb.training.display import ProgressDisplay
from ptb.training.plan import with_base

if TYPE_CHECKING:
    from ptb.inference.model import Model


def train(args: Namespace) -> None:
    """Train a model, or resume its run."""
    if bad := [setting for setting in args.set if "=" not in setting]:
        raise PtbError(f"--set takes KEY=VALUE, not {bad[0]!r}")
    settings = unique_settings([setting.split("=", 1) for setting in args.set], "--set")
    config = args.config or ("small" if args.data_path else None)
    settings = _tutorial_settings(args) | settings
    load_config(config, settings) if config else with_base(settings)  # no need to wait for a fault
    start_tensorflow()
    names = ("out", "minutes", "max_steps", "init_from", "num_gpus", "tensorboard")
    options: dict[str, Any] = {name: getattr(args, name) for name in names} | settings
    with ProgressDisplay() as display:
        result = ptb.train(config, data=args.data or args.data_path, observer=display, **options)
    if result.test_perplexity is not None:
        bits = f"{result.valid_bits_per_byte:.4f} valid, {result.test_bits_per_byte:.4f} test"
        print(f"Bits per byte: {bits} ({result.test_oov_share:.1%} of test tokens unknown)")
        print(f"Valid perplexity: {result.valid_perplexity:.3f}")
        print(f"Test perplexity: {result.test_perplexity:.3f}")
    elif not result.complete:
        print(f"Stopped at step {result.step:,}{display.so_far}; without --max-steps it goes on.")


def _tutorial_settings(args: Namespace) -> dict[str, str]:
    """What stands in for the tutorial's flags."""
    if args.num_gpus is not None and args.num_gpus < 0:
        raise PtbError(f"--num_gpus is {args.num_gpus}, but should be at least 0")
    if args.num_gpus == 0:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    if args.rnn_mode:
        print(
            "--rnn_mode is not needed: one compiled LSTM stands in for all three", file=sys.stderr
        )
    if args.use_fp16 in ("true", "t", "1"):
        print("--use_fp16: bfloat16 products stand in, as `precision: bfloat16`", file=sys.stderr)
        return {"precision": "bfloat16"}
    return {"precision": "float32"} if args.use_fp16 else {}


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
    notes += [f"{result.respelt:,} respelt to fit"] * bool(result.respelt)
    notes += [f"ensemble of {len(args.runs)}"] * (len(args.runs) > 1)
    notes += ["adapted"] * bool(result.adaptation)
    subject, share = "Text" if args.text else args.split.capitalize(), result.oov / result.tokens
    print(f"Bits per byte: {result.bits_per_byte:.4f} ({share:.1%} of tokens unknown)")
    print(f"{subject} perplexity: {result.perplexity:.3f} ({', '.join(notes)})")


def score(args: Namespace) -> None:
    """Score each line of a file or of standard input."""
    if args.context and args.format == "nbest":
        raise PtbError("--context does not go with --format nbest, whose lines are rivals")
    file = open_input(args.file)
    print_scores(_load([args.run])[0], batches(file, args.file), args)


def predict(args: Namespace) -> None:
    """Show the likeliest next words."""
    model = _load([args.run])[0]
    for lines in batches(open_input("-"), "-") if args.prefix is None else [[args.prefix]]:
        for prefix in lines:
            predictions = model.predict(prefix, args.top, as_is=args.as_is)
            if args.json:
                print_json([prediction._asdict() for prediction in predictions])
            else:
                rows = [f"{p.probability:.6f}  {p.word}" for p in predictions]
                print("\n".join(rows + [""] * (args.prefix is None)))
        sys.stdout.flush()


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
        print(lesson)


def plot(args: Namespace) -> None:
    """Compare runs in a table, and draw their learning curves."""
    print(ptb.plot(args.runs, args.out))
    if args.out:
        print(f"Wrote {args.out}", file=sys.stderr)


def import_tf1(args: Namespace) -> None:
    """Turn a checkpoint of the TF1 tutorial into a run."""
    start_tensorflow()
    run = ptb.import_tf1(args.checkpoint, args.data, args.out, args.num_layers)
    print(f"Wrote {run}", file=sys.stderr)


def export(args: Namespace) -> None:
    """Write a SavedModel or an ONNX model."""
    ptb.export(_load([args.run])[0], args.out, args.format)
    print(f"Wrote {args.out}", file=sys.stderr)


def download(args: Namespace) -> None:
    """Fetch and verify the Penn Treebank."""
    print(ptb.download(args.source, args.out))


def _load(paths: list[str], checkpoint: Checkpoint = "best") -> list[Model]:
    runs = [SavedRun.open(path) for path in paths]  # a wrong path need not wait for TensorFlow
    start_tensorflow()
    return [ptb.Model(run, checkpoint) for run in runs]
