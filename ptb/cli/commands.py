"""Each command checks what it can, calls the library and prints the result.

A command imports what it alone needs, so that the others start at once.
"""

import dataclasses
import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import ptb
from ptb.cli.feed import batches, open_stream
from ptb.cli.output import print_json
from ptb.cli.startup import quiet_stderr, start_tensorflow
from ptb.config import unique_settings
from ptb.errors import PtbError, require

if TYPE_CHECKING:
    from ptb.inference.model import Model


def train(args: Namespace) -> None:
    """Train a model, or resume its run."""
    from ptb.config import load_config
    from ptb.training.display import ProgressDisplay
    from ptb.training.plan import with_base

    if bad := [setting for setting in args.set if "=" not in setting]:
        raise PtbError(f"--set takes KEY=VALUE, not {bad[0]!r}")
    settings = unique_settings([setting.split("=", 1) for setting in args.set], "--set")
    config = args.config or ("small" if args.data_path else None)
    settings = _tutorial_settings(args) | settings
    if config:  # a fault in these need not wait for TensorFlow
        load_config(config, settings)
    else:
        with_base(settings)
    options = _options(args, "valid", "test", "field", "encoding", "out", "minutes", "init_from")
    options |= {"data": args.data or args.data_path, **settings}
    if args.dry_run:
        print(ptb.train(config, dry_run=True, **options))
        return

    start_tensorflow()
    options |= _options(args, "max_steps", "num_gpus", "tensorboard")
    with ProgressDisplay() as display:
        result = ptb.train(config, observer=display, **options)
    if result.test_perplexity is not None:
        bits = f"{result.valid_bits_per_byte:.4f} valid, {result.test_bits_per_byte:.4f} test"
        print(f"Bits per byte: {bits} ({result.test_oov_share:.1%} of test tokens unknown)")
        print(f"Valid perplexity: {result.valid_perplexity:.3f}")
        print(f"Test perplexity: {result.test_perplexity:.3f}")
    elif not result.complete:
        print(f"Stopped at step {result.step:,}{display.so_far}; without --max-steps it goes on.")


def _tutorial_settings(args: Namespace) -> dict[str, str]:
    """What stands in for the tutorial's flags."""
    require("--num_gpus", args.num_gpus, (args.num_gpus or 0) >= 0, "at least 0")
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
    models = _load(args.runs, args, needs_tensorflow=args.dynamic)
    options = _options(args, "data", "text", "field", "encoding", "as_is", "cache", "dynamic")
    result = ptb.evaluate(models, args.split, **options)
    if args.json:
        print_json(dataclasses.asdict(result) | {"adapted": bool(result.adaptation)})
        return
    for run, settings in zip(args.runs, result.adaptation, strict=False):
        chosen = ", ".join(f"{key} {value:g}" for key, value in settings.items())
        print(f"Chosen for {run} on the validation text: {chosen}")
    notes = [f"{result.tokens:,} tokens", f"{result.oov:,} out of vocabulary"]
    if result.respelt:
        notes.append(f"{result.respelt:,} respelt to fit")
    if len(args.runs) > 1:
        notes.append(f"ensemble of {len(args.runs)}")
    if result.adaptation:
        notes.append("adapted")
    basis = f"{result.oov / result.tokens:.1%} of tokens unknown"
    if result.uncharged_bytes:
        size = result.bytes + result.uncharged_bytes
        basis += f"; over the {result.bytes:,} of {size:,} bytes that were charged"
    subject = "Text" if args.text else args.split.capitalize()
    print(f"Bits per byte: {result.bits_per_byte:.4f} ({basis})")
    print(f"{subject} perplexity: {result.perplexity:.3f} ({', '.join(notes)})")


def score(args: Namespace) -> None:
    """Score each line or record of a file, or each line of standard input."""
    from ptb.cli.scoring import print_scores

    if args.context and args.format == "nbest":
        raise PtbError("--context does not go with --format nbest, whose lines are rivals")
    print_scores(_load([args.run], args)[0], args)


def predict(args: Namespace) -> None:
    """Show the likeliest next words."""
    model = _load([args.run], args)[0]
    for lines in batches(open_stream("-"), "-") if args.prefix is None else [[args.prefix]]:
        for prefix in lines:
            predictions = model.predict(prefix, args.top, as_is=args.as_is)
            if args.json:
                print_json([prediction._asdict() for prediction in predictions])
                continue
            for prediction in predictions:
                print(f"{prediction.probability:.6f}  {prediction.word}")
            if args.prefix is None:
                print()
        sys.stdout.flush()


def generate(args: Namespace) -> None:
    """Sample text."""
    model = _load([args.run], args)[0]
    options = _options(args, "stop", "temperature", "top_k", "top_p", "seed", "allow_unk", "as_is")
    if args.samples == 1 and not args.json and not args.novel:
        piece = ""
        for piece in model.stream(args.prompt, args.words, **options):
            print(piece, end="", flush=True)
        if not piece.endswith("\n"):
            print()
        return
    texts = model.generate(
        args.prompt, args.words, samples=args.samples, novel=args.novel, **options
    )
    if args.json:
        print_json(texts)
    elif texts:
        gap = "\n" if model.config.lines_are_documents else "\n\n"
        print(gap.join(text.removesuffix("\n") for text in texts))


def explain(args: Namespace) -> None:
    """Work one batch through, from ids to perplexity."""
    from ptb.figures.reshaping import draw_reshaping

    window = _options(args, "batch_size", "num_steps", "row", "data")
    if args.run:
        lesson = _load([args.run], args, needs_tensorflow=True)[0].explain(**window)
    else:
        start_tensorflow()
        lesson = ptb.explain_untrained(**window)
    if args.figure:
        hidden, vocab = lesson.hidden_size, lesson.logits_shape[1]
        draw_reshaping(lesson.input_words, lesson.target_words, hidden, vocab, args.figure)
    if args.json:
        print_json(dataclasses.asdict(lesson))
    else:
        print(lesson)


def plot(args: Namespace) -> None:
    """Compare runs in a table, and draw their learning curves."""
    comparison = ptb.plot(args.runs, args.out)
    if args.json:
        print_json([group.as_dict() for group in comparison.groups])
    else:
        print(comparison)
    if args.out:
        print(f"Wrote {args.out}", file=sys.stderr)


def import_tf1(args: Namespace) -> None:
    """Turn a checkpoint of the TF1 tutorial into a run."""
    start_tensorflow()
    run = ptb.import_tf1(args.checkpoint, args.data, args.out, args.num_layers)
    print(f"Wrote {run}", file=sys.stderr)


def export(args: Namespace) -> None:
    """Write a SavedModel or an ONNX model."""
    model = _load([args.run], args, needs_tensorflow=True)[0]
    with quiet_stderr():
        ptb.export(model, args.out, args.format)
    print(f"Wrote {args.out}", file=sys.stderr)


def download(args: Namespace) -> None:
    """Fetch and verify the Penn Treebank."""
    print(ptb.download(args.source, args.out))


def _load(paths: list[str], args: Namespace, needs_tensorflow: bool = False) -> list[Model]:
    from ptb.run.saved import SavedRun

    runs = [SavedRun.open(path) for path in paths]  # a wrong path need not wait for TensorFlow
    if needs_tensorflow or args.backend == "tensorflow":
        start_tensorflow()
    return [ptb.Model(run, args.checkpoint, args.backend) for run in runs]


def _options(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}
