"""`verbose` shows a bar with every model, and nothing is shown without it."""

from sklearn_llp._progress import progress, showing_progress


def loop(name):
    with progress(name, total=10) as advance:
        advance(3, loss=0.25)


def test_bars_show_only_within_a_verbose_block(capsys):
    loop("before")
    with showing_progress(1), showing_progress(0):
        loop("within")
    with showing_progress(0):
        loop("after")
    shown = capsys.readouterr().err
    assert "within: 100%" in shown and "3/3" in shown and "loss=0.25" in shown
    assert "before" not in shown and "after" not in shown


def test_a_quick_loop_within_another_shows_nothing(capsys):
    with showing_progress(1), progress("outer"):
        loop("inner")
    shown = capsys.readouterr().err
    assert "outer" in shown and "inner" not in shown
