import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptb.config import Config, config_name, load_config, preset_names
from ptb.errors import PtbError


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "mine.yaml"

    def load(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def test_tutorial_presets():
    keys = list(Config.model_fields)[:12]
    for name, values in {
        "small": (0.1, 1, 5, 2, 20, 200, 4, 13, 1, 0.5, 20, 10_000),
        "medium": (0.05, 1, 5, 2, 35, 650, 6, 39, 0.5, 0.8, 20, 10_000),
        "large": (0.04, 1, 10, 2, 35, 1500, 14, 55, 0.35, 1 / 1.15, 20, 10_000),
    }.items():
        assert load_config(name) == Config(**dict(zip(keys, values, strict=True)))


def test_a_whole_number_may_have_an_exponent(load):
    assert load("warmup_steps: 1e3").warmup_steps == 1000


def test_presets_go_by_three_names_and_a_local_file_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in preset_names():
        assert load_config(name) == load_config(f"{name}.yaml")
        assert load_config(name) == load_config(f"configs/{name}.yaml")
    (tmp_path / "small.yaml").write_text("hidden_size: 7")
    assert load_config("small").hidden_size == load_config("small.yaml").hidden_size == 7
    assert config_name("configs/small.yaml") == "small"
    with pytest.raises(PtbError, match=r"presets: .*small"):
        load_config("elsewhere/small.yaml")


@pytest.mark.parametrize(
    "content",
    [
        "learning_rate:\xa01e-3\nprecision: float32",
        "\ufefflearning_rate: 0.001\r\n\r\nprecision: float32\r\n",
        "---\nLearning_Rate :  '1/1000'  # low\nprecision: FLOAT32\n",
    ],
)
def test_as_people_type_it(load, content):
    assert load(content) == Config(learning_rate=0.001, precision="float32")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("hiden_size: 3", "did you mean hidden_size"),
        ("patience: 3", "lists the keys"),
        ("seed: 1\nSEED: 2", "seed is given twice"),
        ("keep_prob: 1.5", "keep_prob is '1.5'"),
        ("hidden_size: 2000000", "65536"),
        ("hidden_size: true", "integer"),
        ("learning_rate: nan", "finite"),
        ("learning_rate: 1/0", "number"),
        ("weight_decay: 0.1", "adamw"),
        ("momentum: 0.9", "adamw"),
        ("projection_keep_prob: 0.9", "tied_size"),
        ("shortcut: true", "tied_size"),
        ("gated_size: 8", "tied_size"),
        ("embedding_damping: 0.5", "adamw"),
        ("seed: " + "[" * 30_000, "flat"),
        ("a: &x 1\nb: *x", "line 2"),
        ("seed: !!python/object/apply:os.getpid []", "flat"),
        ("seed=3", "flat"),
        ("# nothing", "no settings"),
        ("seed: 'open", "not valid YAML"),
        (b"seed: \xff", "UTF-8"),
        ("#" * 70_000, "larger"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named(load, content, cause):
    with pytest.raises(PtbError, match=cause):
        load(content)


@given(st.floats(0, 1e30), st.integers(1, 65_536), st.none() | st.floats(0.01, 1), st.booleans())
def test_round_trip(load, rate, size, keep, flag):
    config = Config(learning_rate=rate, hidden_size=size, input_keep_prob=keep, unigram_bias=flag)
    assert load(config.to_yaml()) == config


@given(
    st.binary()
    | st.builds("{}: {}".format, st.sampled_from(list(Config.model_fields)), st.text())
    | st.text(":-[]{}&*!?|>'\"/\n 1aseed")
)
def test_arbitrary_input_gives_a_config_or_a_clean_error(load, content):
    with contextlib.suppress(PtbError):
        assert isinstance(load(content), Config)
