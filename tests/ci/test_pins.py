import shutil

from ci.pins import PINS, write


def test_the_action_pins_all_that_it_installs(tmp_path):
    shutil.copy(PINS, tmp_path / "pins.txt")
    write(tmp_path / "pins.txt")
    assert (tmp_path / "pins.txt").read_text() == PINS.read_text(), "Run `make pins`."
