import sys

import pytest

from napari_density.widgets.demo import why_no_window

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have a display")


@pytest.mark.parametrize(("display", "said"), [("", "no display"), ("nonsense", "Qt")])
def test_a_missing_or_unusable_display_is_named_and_crashes_nothing(display, said, monkeypatch):
    monkeypatch.setenv("DISPLAY", display)
    for name in ("WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert said in why_no_window()
