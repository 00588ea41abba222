import pytest
from hypothesis import given, strategies as st

from bayes_fl import InputError
from evaluation import run
from evaluation.config import Config, expand, load_config, parse_toml, presets
from evaluation.config._config import build_config
from evaluation.config._sizes import problem_keys

CONFIG = """seeds = 2

[problem]
d = 100
k = 50
n = [5000, 20000]
noise_var = 0.01
activation = "tanh2"
remove_linear = false
readout = "power:1"

[[methods]]
name = "hmc"

[[methods]]
name = "adam"
width = [10, "k_c"]
"""


def entries(text):
    return expand(build_config(parse_toml(text, list(Config.model_fields))))


def keys(found):
    return sorted((entry.label, entry.cell.key) for entry in found)


def test_lists_make_a_grid():
    found = entries(CONFIG)
    assert len(found) == 12
    assert {(e.cell.problem["n"], e.cell.settings["width"]) for e in found if e.width_rule} == {
        (5000, 9),
        (20_000, 22),
    }
    assert {entry.label for entry in found} == {"hmc", "adam width=10", "adam width=k_c"}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My sweep, December 2026\n# a comment\n\n" + text.replace("\n", "  # why\n\n"),
        lambda text: "Experiment 3: widths\n" + text,
        str.upper,
        lambda text: (
            text.replace("[5000, 20000]", "[2e4, 5_000]")
            .replace("10,", "1e1,")
            .replace(":1", ":1.0")
        ),
        lambda text: text.replace('"tanh2"', "\u201ctanh2\u201d").replace("false", "False"),
        lambda text: text.replace("k = 50", "k_over_d = 0.5").replace(
            "n = [5000, 20000]", "n_over_d2 = [0.5, 2]"
        ),
        lambda text: text.replace("n = [5000, 20000]", "n_over_kd = [1, 4]"),
        lambda text: text.replace("n = [5000, 20000]", "n_over_d = [50, 200]"),
        lambda text: (
            text.replace('[[methods]]\nname = "hmc"', "")
            + '[[methods]]\nname = "hmc"\nstart = "both"\nlabel = "hmc"'
        ),
    ],
)
def test_every_spelling_gives_the_same_cells(change, tmp_path):
    (tmp_path / "a.toml").write_bytes(change(CONFIG).encode())
    assert keys(expand(load_config(tmp_path / "a.toml"))) == keys(entries(CONFIG))


def test_spellings_of_a_setting_share_a_cell():
    first, second = (
        entries(CONFIG + text)
        for text in ('epochs = 2e3\nprotocol = "Paper"', 'protocol = "paper"\nepochs = 2000')
    )
    assert keys(first) == keys(second)


def test_a_readout_file_is_beside_its_config_and_keyed_by_content(tmp_path):
    (tmp_path / "a.toml").write_text(
        CONFIG.replace("k = 50", "k = 2").replace("power:1", "file:v.txt")
    )
    found = []
    for content in ("2 1", "2\n1\n", "3 1"):
        (tmp_path / "v.txt").write_text(content)
        found.append(keys(expand(load_config(tmp_path / "a.toml"))))
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("noise_var", "noise_variance", "Did you mean 'noise_var'"),
        ("seeds", "seed", "Did you mean 'seeds'"),
        ("seeds = 2", "seeds: 2", "Not valid TOML"),
        ("seeds = 2", "Seed [0, 1]", "Not valid TOML"),
        ("[10,", "[10]\nbatch_size = 1.0 #", "ambiguous"),
        ("seeds = 2", "d = 2", "belongs under"),
        ('"adam"', '"adma"', "Did you mean 'adam'"),
        ("width", "widht", "Did you mean 'width'"),
        ("0.01", "0,01", "comma in a number is ambiguous"),
        ("0.01", "-1", "0 or more"),
        ('"tanh2"', "tanh2", "needs quotes"),
        ('"tanh2"', '"linear"', "No theory for the activation 'linear'"),
        ("k = 50", "k = 50\nK = 3", "given twice"),
        ("k = 50", "k = 50\nn_over_d = 3", "exactly one of"),
        ("k = 50", "gamma = 0.5", "different ratios"),
        ("[5000, 20000]", "[]", "empty list"),
        ("[10,", "[0,", "width must be at least 1"),
        ('"hmc"', '"hmc"\nrtol = 0', "rtol must be above 0"),
        ('"hmc"', '"hmc"\nlabel = "adam width=10"', "Two different methods"),
        ("seeds = 2", "seeds = 90000", "limited to 100,000"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        entries(CONFIG.replace(old, new))


def test_a_cell_beyond_memory_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="GB of memory"):
        run(parse_toml(CONFIG.replace("20000", "1e13")), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", presets())
def test_presets_expand_at_every_scale(name):
    for scale in (None, *parse_toml(presets()[name]).get("scale", ())):
        assert expand(load_config(name, scale))


def valid_or_refused(build):
    try:
        found = expand(build())
    except InputError:
        return
    assert found and all(entry.cell.key for entry in found)


words = st.sampled_from(
    [
        "k_c",
        "k",
        "adam",
        "hmc",
        "ridge",
        "relu",
        "he3",
        "power:1",
        "exp:0",
        "file:",
        "a:b",
        "",
        "paper",
    ]
)
scalars = (
    words
    | st.integers(-2, 40)
    | st.sampled_from([10**30, 10**400])
    | st.floats()
    | st.booleans()
    | st.dates()
)
values = (
    scalars
    | st.lists(scalars | st.lists(scalars, max_size=2), max_size=3)
    | st.dictionaries(words, scalars, max_size=2)
)


@given(st.sampled_from(["seeds", "title", "figures", "problem", "methods", "scale"]), values)
def test_any_top_level_value(key, value):
    valid_or_refused(lambda: build_config(parse_toml(CONFIG) | {key: value}))


@given(st.sampled_from(problem_keys()), values)
def test_any_problem_value(key, value):
    raw = parse_toml(CONFIG)
    valid_or_refused(lambda: build_config(raw | {"problem": raw["problem"] | {key: value}}))


@given(
    st.sampled_from(["adam", "hmc", "tensor"]),
    st.sampled_from(
        ["name", "label", "width", "batch_size", "activation", "budget", "dtype", "margin"]
    ),
    values,
)
def test_any_method_value(name, key, value):
    valid_or_refused(
        lambda: build_config(parse_toml(CONFIG) | {"methods": [{"name": name, key: value}]})
    )


@given(st.integers(0, len(CONFIG)), st.integers(0, 12), st.text(max_size=3))
def test_any_slip_of_the_keyboard(place, removed, typed):
    valid_or_refused(
        lambda: build_config(parse_toml(CONFIG[:place] + typed + CONFIG[place + removed :]))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs" + ".x" * 50 + " = 1", "depth of 20"),
        ("[methods" + ".x" * 100_000 + "]", "depth of 20"),
        ("epochs = " + "[" * 100 + "]" * 100, "depth of 20"),
        ("#" * 10**7, "limit of 10.0 MB"),
    ],
    ids=["key", "table", "list", "size"],
)
def test_a_config_that_is_too_deep_or_too_large_is_refused(text, message, tmp_path):
    (tmp_path / "a.toml").write_text(CONFIG + text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "a.toml")
