"""A new run's first look at its text, as far as the splits. It needs no TensorFlow."""

from dataclasses import dataclass

from ptb.config import INHERITED, Config
from ptb.errors import PtbError
from ptb.reader.corpus import check_has_tables
from ptb.reader.fingerprints import Fingerprints
from ptb.reader.lists import has_short_lines, is_list
from ptb.reader.notes import NO_FINGERPRINTS, describe
from ptb.reader.reading import Splits, divide, find_files_of, kind_of, read_corpus
from ptb.reader.sources import Reading
from ptb.reader.vocabulary import EOD
from ptb.run.records import TextSeen
from ptb.run.saved import SavedRun
from ptb.training import plan
from ptb.training.request import Request, differences


@dataclass(frozen=True)
class Survey:
    config: Config  # with what the text and `origin` decide, but before the plan's sizes
    splits: Splits
    origin: SavedRun | None  # of `--init-from`
    seen: TextSeen
    notes: list[str]


def survey(request: Request) -> Survey:
    origin = None if request.init_from is None else SavedRun.open(request.init_from)
    config = _fitting_weights(request, origin) if origin else request.config
    if config.reader_version == 1 and request.source.reading != Reading():
        raise PtbError("--field and --encoding need `reader_version: 2`")
    corpus = find_files_of(request.source, config)
    check_has_tables(request.source, (file for group in corpus.files.values() for file in group))
    documents = read_corpus(corpus, config)
    if not len(documents["train"]):
        raise PtbError(f"{corpus} is empty or too short to train on")

    if request.planned and config.reader_version > 1:
        if "lines_are_documents" not in request.given and is_list(documents["train"]):
            config = config.model_copy(update={"lines_are_documents": True})
        if config.lines_are_documents and not origin:
            config = plan.for_a_list(config, request.given, has_short_lines(documents["train"]))
    kind, notes = kind_of(documents["train"], config), []
    if kind == "documents" and origin and EOD not in origin.vocabulary:
        kind = "text"
        notes.append(f"{origin.folder.path} has no {EOD}, so the ends of documents are not learnt")

    inherited = origin.seen.trained if origin else Fingerprints()
    splits = divide(corpus, documents, kind, config, inherited)
    held_out = splits["valid"].fingerprints().union(splits["test"].fingerprints())
    seen = TextSeen(splits["train"].fingerprints(), inherited, held_out)
    if origin and splits.held_out.splits and not origin.manifest.fingerprints_sha256:
        notes.append(NO_FINGERPRINTS)
    if request.planned and not origin and "vocab_size" not in request.given:
        size = plan.vocabulary_size(config, splits["train"])
        config = config.model_copy(update={"vocab_size": size})
    return Survey(config, splits, origin, seen, describe(splits, config, seen.trained) + notes)


def _fitting_weights(request: Request, origin: SavedRun) -> Config:
    config = request.inheriting(origin.manifest.config, INHERITED)
    if found := differences(origin.manifest.config, config, INHERITED):
        raise PtbError(
            f"{request.init_from} is another kind of model: {', '.join(found)}\n"
            "Give its values with --set, or use the config that it was trained with."
        )
    return config
