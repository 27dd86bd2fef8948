"""The precedence of definition sources, and input validation before any model loads."""

import pytest

from schemas.definitions import DEFAULT_LISTS, Lists
from schemas.profiles import Manifest, Profile
from service.batch.scan_request import describe_lists


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = Manifest(encoder="colour", definitions=Lists(abnormal=["smoke"], normal=["steam"]))
    (tmp_path / "my.profile").write_bytes(Profile(manifest).to_bytes())
    (tmp_path / "lists.json").write_text('{"abnormal": ["fall", "fire"], "normal": ["walking"]}')


def get_printed_lists(watchword, *options):
    """Scan a missing video, so that the command prints its definitions and exits without loading a model."""
    stderr = watchword("scan", "absent.mp4", *options, status=1).stderr.strip()
    assert not watchword.loaded_models
    return stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", describe_lists(DEFAULT_LISTS)),
        ("--profile my.profile", "Abnormal: smoke. Normal: steam."),
        ("--profile my.profile --abnormal flood", "Abnormal: flood. Normal: everything else."),
        ("--profile my.profile --definitions lists.json", "Abnormal: fall; fire. Normal: walking."),
        ("--definitions lists.json --abnormal flood --normal Fire", "Abnormal: fall; flood. Normal: walking; Fire."),
        ("--normal walking", "Abnormal: anything else. Normal: walking."),
    ],
)
def test_options_override_the_profile_which_overrides_the_defaults(watchword, options, expected):
    assert get_printed_lists(watchword, *options.split()) == expected


def test_environment_variable_has_one_phrase_per_line(watchword, monkeypatch):
    monkeypatch.setenv("WATCHWORD_ABNORMAL", "a red screen\nsmoke, or steam\n")
    assert get_printed_lists(watchword) == "Abnormal: a red screen; smoke, or steam. Normal: everything else."


@pytest.mark.parametrize(
    "content",
    [
        '{"abnormal": ["chute à terre", "火事"], "normal": ["walking"]}'.encode("utf-8-sig"),
        '{"Abnormal": ["chute à terre", "火事"],\r\n"Normal": ["walking"]}'.encode("utf-16"),
        "ABNORMAL:\r\n- chute à terre\r\n\r\n- 火事\r\n\r\nNormal:\r\n* walking\r\n".encode("utf-8-sig"),
        "abnormal: chute à terre, 火事\nnormal: walking".encode(),
    ],
)
def test_definitions_file_is_read_in_common_encodings_and_layouts(watchword, tmp_path, content):
    (tmp_path / "content").write_bytes(content)
    assert get_printed_lists(watchword, "--definitions", "content") == "Abnormal: chute à terre; 火事. Normal: walking."


def test_prose_file_is_parsed_into_lists(watchword, tmp_path):
    (tmp_path / "prose.txt").write_text("Tell me if anyone climbs the fence. Staff may use the side door.")
    stderr = watchword("scan", "absent.mp4", "--definitions", "prose.txt", status=1).stderr
    abnormal, normal = stderr.split("Normal:")
    assert "fence" in abnormal
    assert "side door" in normal


def test_partial_skips_an_unresolved_sentence_with_a_warning(watchword, tmp_path):
    (tmp_path / "prose.txt").write_text("Thieves often climb the fence. Flag fires.")
    arguments = ("scan", "absent.mp4", "--definitions", "prose.txt")
    assert "Abnormal:" not in watchword(*arguments, status=2).stderr
    stderr = watchword(*arguments, "--partial", status=1).stderr
    assert 'not used: the sentence "Thieves often climb the fence"' in stderr
    assert "Abnormal: fires. Normal: everything else." in stderr


@pytest.mark.parametrize(
    ("options", "content", "expected_message"),
    [
        (["--definitions", "absent.json"], b"", "absent.json: No such file"),
        (["--definitions", "."], b"", "Is a directory"),
        (["--definitions", "file"], b"", "file: the definitions are empty"),
        (["--definitions", "file"], b'{"abnormal": [', "malformed at line 1"),
        (["--definitions", "file"], b"abnormal: \x81", "not UTF-8"),
        (["--definitions", "file"], b"x" * 2_000_000, "the limit is 250,000"),
        (["--profile", "file"], b"rubbish", "not a Watchword profile"),
        (["--abnormal", "fall", "--normal", "Fall"], b"", "both normal and abnormal"),
        (["--abnormal", " "], b"", "no words"),
        (["--abnormal", "x" * 501], b"", "the limit is 500"),
        (["--report", "file"], b"", "must end in .html"),
        (["--report", "file/page.html"], b"", "file: File exists"),
        (["--sensitivity", "nan"], b"", "SENSITIVITY"),
    ],
    ids=range(13),
)
def test_invalid_input_is_rejected_before_any_model_loads(watchword, tmp_path, options, content, expected_message):
    (tmp_path / "file").write_bytes(content)
    output = watchword("scan", "lists.json", *options, status=2)
    assert expected_message in output.stderr
    assert (output.stdout, watchword.loaded_models) == ("", [])
