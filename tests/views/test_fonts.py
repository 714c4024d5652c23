"""Plots find a font that is newer than matplotlib's list of fonts."""

from matplotlib import font_manager

from tests.support.needs import need
from workbench.views.experiment import plots


def test_a_chinese_font_is_found_though_the_cache_lacks_it(monkeypatch):
    find = plots._fonts.__wrapped__
    need(len(found := find()) > 1, "No Chinese font is installed.")
    older = [font for font in font_manager.fontManager.ttflist if font.name.startswith("DejaVu")]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", older)
    assert not plots._cjk_fonts()
    assert find() == found
