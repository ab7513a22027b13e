"""A file's name is the user's text, and must not steer the terminal on which a message is shown."""

import pytest

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.errors import did_you_mean, listed
from lightning_data.files.trees.saved import progress
from tests.released.data import picture, png

NAME = "café\x1b[2J\x9b\r\u202e"
SHOWN = "café\\x1b[2J\\x9b\\r\\u202e"


@pytest.fixture
def photos(tmp_path):
    for label in "cat", "dog":
        (tmp_path / label).mkdir()
        (tmp_path / label / "good.png").write_bytes(png(picture(0)))
    (tmp_path / "cat" / f"{NAME}.png").write_bytes(b"not an image")
    return tmp_path


def test_an_error_shows_control_characters_as_escapes(photos):
    with pytest.raises(ld.DataError) as caught:
        ld.ImageFolderDataModule(photos, val_split=0, batch_size=3).batch()
    assert SHOWN in str(caught.value)


def test_a_warning_shows_control_characters_as_escapes(photos):
    with pytest.warns(ld.DataWarning) as caught:
        ld.ImageFolderDataModule(photos, val_split=0, batch_size=3, on_error="skip").batch()
    assert any(SHOWN in str(warning.message) for warning in caught)


def test_the_command_line_shows_control_characters_in_any_error_as_escapes(capsys):
    assert main(["info", NAME]) == 2
    assert SHOWN in capsys.readouterr().err


def test_a_progress_bar_shows_control_characters_as_escapes():
    with progress(NAME) as bar:
        assert SHOWN in str(bar)


def test_names_for_other_errors_are_escaped_and_stay_on_one_line():
    assert listed([NAME, "a\nb"]) == f'"{SHOWN}", "a\\nb"'
    assert did_you_mean(NAME[1:], [NAME]) == f' Did you mean "{SHOWN}"?'


def test_a_message_keeps_its_own_lines():
    assert str(ld.DataError(f"Two files:\n  {NAME}\n  b")) == f"Two files:\n  {SHOWN}\n  b"
