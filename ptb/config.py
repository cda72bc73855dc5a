"""The settings of a run: their schema, and how they are read from YAML."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ptb.errors import PtbError
from ptb.files import CHECKOUT, PACKAGE, PathLike

MAX_CONFIG_BYTES = 64 * 1024
PRESETS = CHECKOUT / "configs" if CHECKOUT else PACKAGE / "configs"

CELL_NAME = "[a-z][a-z0-9_]{0,63}"

NEEDS_TYING = ("shortcut", "gated_size", "trace_decay", "projection_keep_prob", "projection_rate")

Precision = Literal["float32", "bfloat16"]
TokenizerName = Literal["whitespace", "words", "characters", "subwords"]


def _key(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


def _model_key(default: Any, meaning: str, **limits: Any) -> Any:
    """A key that gives the weights their meaning, so `--init-from` inherits it."""
    return _key(default, meaning, json_schema_extra={"inherited": True}, **limits)


class Config(BaseModel):
    """Every key, once. The defaults are the TF1 tutorial's small model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The tutorial's keys
    init_scale: float = _key(0.1, "Weights start uniform in ± this.", ge=0, le=100)
    learning_rate: float = _key(1.0, "The rate before any decay.", ge=0, le=1e30)
    max_grad_norm: float = _key(5.0, "The gradient is clipped to this global norm.", gt=0, le=1e30)
    num_layers: int = _model_key(2, "Recurrent layers.", ge=1, le=64)
    num_steps: int = _key(
        20, "Steps of truncated backpropagation: a window's length.", ge=1, le=100_000
    )
    hidden_size: int = _model_key(200, "Units in each layer.", ge=1, le=65_536)
    max_epoch: int = _key(4, "Epochs before `lr_decay` sets in.", ge=0)
    max_max_epoch: int = _key(13, "Epochs in all.", ge=1, le=1_000_000)
    keep_prob: float = _key(1.0, "Share kept by dropout on each layer's output.", gt=0, le=1)
    lr_decay: float = _key(0.5, "Factor on the rate each epoch after `max_epoch`.", gt=0, le=1)
    batch_size: int = _key(20, "Rows in a window, over all devices.", ge=1, le=100_000)
    vocab_size: int = _key(10_000, "Cap on the vocabulary.", ge=3, le=2_000_000)

    # The run and its text
    seed: int = _key(0, "Fixes the first weights and every random draw.", ge=0, lt=2**31)
    precision: Literal["auto", Precision] = _key(
        "auto", "Inputs of the training step's matrix products."
    )
    tokenizer: TokenizerName = _model_key("whitespace", "How a line is cut into tokens.")
    keep_blank_lines: bool = _key(False, "Read a blank line as one `<eos>`.")
    join_lines: bool = _key(True, "Join hard-wrapped prose into paragraphs.")
    skip_boilerplate: bool = _key(True, "Leave out Project Gutenberg's header and licence.")
    hold_out: Literal["blocks", "end"] = _key("blocks", "Where a missing split is taken from.")
    split_by_name: bool = _key(True, "Let the names of files give the splits.")
    mark_documents: bool = _key(True, "End each document in `<eod>`, where there are many.")
    lines_are_documents: bool = _key(False, "Read the text as a list, whose lines stand alone.")
    reader_version: int = _key(2, "1 reads files as runs of formats 1 to 3 did.", ge=1, le=2)
    tokenizer_version: int = _model_key(2, "1 cuts tokens as format-1 runs did.", ge=1, le=2)

    # Beyond the tutorial
    cell: str = _model_key("lstm", "The recurrent cell.", pattern=f"^{CELL_NAME}$")
    tied_size: int = _model_key(
        0, "Width of an embedding shared with the softmax; 0 for none.", ge=0, le=65_536
    )
    shortcut: bool = _model_key(False, "Let the projection read the input word's embedding too.")
    gated_size: int = _model_key(
        0, "Units of a gated layer that the projection reads too; 0 for none.", ge=0, le=65_536
    )
    state_gate: bool = _model_key(False, "Let a layer's input scale the h that it meets.")
    mogrifier_rounds: int = _model_key(
        0, "Rounds in which h and a layer's input scale each other.", ge=0, le=16
    )
    trace_decay: float = _model_key(
        0.0, "Add recent words to the output, fading by this factor; 0 for none.", ge=0, le=0.999
    )
    input_keep_prob: float | None = _key(
        None, "Share kept on the embedding's output; `keep_prob` if unset.", gt=0, le=1
    )
    word_keep_prob: float = _key(1.0, "Share of word types kept by embedding dropout.", gt=0, le=1)
    recurrent_keep_prob: float = _key(
        1.0, "Share of recurrent weights kept by DropConnect.", gt=0, le=1
    )
    state_keep_prob: float = _key(1.0, "Share of h kept by variational dropout.", gt=0, le=1)
    projection_keep_prob: float = _key(1.0, "Share kept on the projection's output.", gt=0, le=1)
    softmax_temperature: float = _key(1.0, "Divides the logits, outside training.", ge=0.1, le=10)
    unigram_bias: bool = _key(False, "Start the softmax bias at the words' log frequencies.")
    neighbour_init: float = _key(
        0.0,
        "Start the embedding from words' neighbours, at this scale; 0 for random.",
        ge=0,
        le=100,
    )
    topic_share: float = _key(
        0.0, "Share of the embedding that `neighbour_init` starts from words' topics.", ge=0, le=0.9
    )
    shuffle_blocks: int = _key(
        0,
        "Shuffle the text in blocks of this many tokens on each pass; 0 for never.",
        ge=0,
        le=10**9,
    )
    epoch_share: float = _key(1.0, "Passes over the text in one epoch.", gt=0, le=1000)
    optimizer: Literal["sgd", "adamw"] = _key("sgd", "The update rule.")
    momentum: float = _key(0.8, "AdamW's beta 1.", ge=0, lt=1)
    square_momentum: float = _key(0.99, "AdamW's beta 2.", ge=0, le=0.99999)
    embedding_damping: float = _key(0.0, "Shortens AdamW's steps for rare words.", ge=0, le=100)
    projection_rate: float = _key(
        1.0, "Factor on the rate of the projection's and the gated layer's matrices.", ge=0, le=100
    )
    weight_decay: float = _key(0.0, "AdamW's decay of matrices, per unit of rate.", ge=0, le=100)
    warmup_steps: int = _key(0, "Steps over which the rate rises from zero.", ge=0, le=10**9)
    cooldown: float = _key(0.0, "Last share of the run, where the rate falls to zero.", ge=0, le=1)
    sampled_words: int = _key(
        0, "Words in the training softmax, at least a window's tokens; 0 for all.", ge=0
    )
    sparse_from: int = _key(
        50_000, "From this vocabulary size, only sampled rows are updated; 0 for never.", ge=0
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any) -> Any:
        """Accept any letter case, YAML's null, and a ratio such as the tutorial's 1/1.15."""
        if not isinstance(value, str):
            return value
        value = value.strip().lower()
        if "/" in value:
            numerator, _, denominator = value.partition("/")
            if float(denominator) != 0:
                return float(numerator) / float(denominator)
        if re.fullmatch(r"[\d.]+e\+?\d{1,2}", value):
            return float(value)  # so that 1e3 is an integer too
        return None if value in ("", "null", "~") else value

    @model_validator(mode="after")
    def _refuse_idle_keys(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        for key in ("momentum", "square_momentum", "embedding_damping", "weight_decay"):
            if key in changed and self.optimizer != "adamw":
                raise ValueError(f"{key} needs `optimizer: adamw`")
        for key in NEEDS_TYING:
            if key in changed and not self.tied_size:
                default = Config.model_fields[key].default
                raise ValueError(f"{key} needs a `tied_size`; give one, or set {key} to {default}")
        if self.tokenizer == "subwords" and self.tokenizer_version == 1:
            raise ValueError("subwords need `tokenizer_version: 2`")
        if self.lines_are_documents and self.reader_version == 1:
            raise ValueError("lines_are_documents needs `reader_version: 2`")
        return self

    @property
    def embedding_size(self) -> int:
        return self.tied_size or self.hidden_size

    @property
    def embedding_keep_prob(self) -> float:
        return self.input_keep_prob or self.keep_prob

    def updates_sparsely(self, vocab_size: int) -> bool:
        sample = max(self.sampled_words, self.batch_size * self.num_steps) + self.batch_size
        large = 0 < self.sparse_from <= vocab_size > sample + 1
        return bool(large and self.sampled_words and self.tied_size)

    def to_yaml(self, given_keys_only: bool = False) -> str:
        return yaml.safe_dump(self.model_dump(exclude_unset=given_keys_only), sort_keys=False)


INHERITED = [key for key, field in Config.model_fields.items() if field.json_schema_extra]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def find_config(name: PathLike) -> Path:
    """A file at that path, or else the preset that `small`, `small.yaml` or `configs/…` names."""
    path = Path(name).expanduser()
    candidates = [path, Path(f"{path}.yaml")]
    if path.parent in (Path(), Path("configs")):
        candidates.append(PRESETS / f"{path.name.lower().removesuffix('.yaml')}.yaml")
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise PtbError(f"no config file or preset named {name}; presets: {', '.join(preset_names())}")


def config_name(config: PathLike | Config) -> str:
    """What a run of this config is called. A run's own `config.yaml` goes by that run's name."""
    if isinstance(config, Config):
        return "custom"
    path = find_config(config).resolve()
    return path.parent.name if path.name == "config.yaml" else path.stem


def load_config(name: PathLike, overrides: Mapping[str, Any] | None = None) -> Config:
    path = find_config(name)
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise PtbError(f"{path} is larger than a config can be ({MAX_CONFIG_BYTES // 1024} KiB)")
    content = path.read_bytes().replace("\xa0".encode(), b" ")  # as pasted from a web page
    settings = _parse_flat_yaml(content, path)
    source = f"{path} and its overrides" if overrides else str(path)
    return make_config({**settings, **(overrides or {})}, source)


def make_config(settings: Mapping[str, Any], source: str = "config") -> Config:
    """Validate settings, and word the first fault for a person."""
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise PtbError(f"{source}: {reason}") from None
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(key, Config.model_fields, n=1, cutoff=0.7)
            mend = f"did you mean {near[0]}?" if near else "docs/configuration.md lists the keys"
            raise PtbError(f"{source}: unknown key {key!r}; {mend}") from None
        reason = reason[0].lower() + reason[1:]
        raise PtbError(f"{source}: {key} is {settings[key]!r}, but {reason}") from None


def _parse_flat_yaml(content: bytes, path: Path) -> dict[str, str]:
    """Keys and values as text, for the schema to type: to YAML 1.1, `1e-3` is no number.

    Reading events lets us refuse nesting and aliases before anything is built from them.
    """
    scalars: list[str] = []
    opened = False
    try:
        for event in yaml.parse(content, Loader=yaml.BaseLoader):
            if isinstance(event, yaml.MappingStartEvent) and not opened:
                opened = True
            elif isinstance(event, yaml.ScalarEvent) and opened:
                scalars.append(event.value)
            elif isinstance(event, yaml.MappingEndEvent):
                opened = False
            elif isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise PtbError(f"{path}, line {line}: a config holds only flat `key: value` lines")
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise PtbError(f"{path} is not valid YAML in UTF-8: {reason}") from None
    if not scalars:
        raise PtbError(f"{path} holds no settings; write `key: value` lines")
    return unique_settings(list(zip(scalars[::2], scalars[1::2], strict=True)), str(path))


def unique_settings(pairs: list[tuple[str, str]], source: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for typed_key, value in pairs:
        key = typed_key.strip().lower()
        if key in settings:
            raise PtbError(f"{source}: {key} is given twice; keep one")
        settings[key] = value
    return settings
