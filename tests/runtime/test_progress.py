import time
from contextlib import contextmanager

import pytest
from scripted import TASK, Script, make_rows, run

import featopt
from featopt.errors import InputError
from featopt.runtime import context, progress
from featopt.runtime.displays import Frame


class Recorder:
    def __init__(self):
        self.frames = []

    def draw(self, frame):
        self.frames.append(frame)

    def clear(self):
        pass


@pytest.fixture
def screens(monkeypatch):
    opened = []
    monkeypatch.delenv("TQDM_DISABLE")
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0.005)
    monkeypatch.setattr(progress, "choose_display", lambda: opened.append(Recorder()) or opened[-1])
    return opened


def test_a_run_has_one_display_that_shows_the_best_features_so_far(screens):
    def slow_reflector(request):
        drawn = len(screens[-1].frames)
        while len(screens[-1].frames) < drawn + 2:
            time.sleep(0.005)
        return Script().reflector(request)

    run(Script(reflector=slow_reflector), method=featopt.Pooled(reflect=True))
    (screen,) = screens
    between_rounds = next(frame for frame in screen.frames if "reflecting" in frame.doing)
    assert "Best so far:\n" in repr(between_rounds)
    assert "The text mentions the word refund." in between_rounds.best
    assert 0 < between_rounds.share_done < 1


def test_the_first_names_are_shown_before_they_are_checked(monkeypatch):
    shown = []
    monkeypatch.setattr(progress, "show_best", shown.append)
    run(method="pooled")
    first, *later = filter(None, shown)
    assert "The text mentions the word refund. (not yet checked)" in first
    assert not any("checked" in line for lines in later for line in lines)


def test_what_a_search_did_last_is_not_shown_after_it(monkeypatch):
    class Lingering(featopt.Pooled, frozen=True):
        def search(self, problem):
            found = super().search(problem)
            progress.show_activity("lingering")
            return found

    @contextmanager
    def counter(title, total, plain=progress.counter):
        with plain(title, total) as advance:
            doing[title] = context.current().progress._frame().doing
            yield advance

    doing = {}
    monkeypatch.setattr(progress, "counter", counter)
    run(method=Lingering())
    assert "lingering" not in doing["Reading the holdout"]


def test_a_quiet_run_and_its_result_show_nothing(screens, capsys):
    run(verbose=False).refit(add="The text has the word hello.").predict(["Hello."])
    assert (screens, *capsys.readouterr()) == ([], "", "")


def test_an_estimate_checks_the_call_and_searches_nothing(tmp_path):
    script = Script()
    options = {"task": TASK, "lm": script.lm(), "run_dir": tmp_path / "run"}
    quick, standard = (featopt.estimate(*make_rows(), effort=x, **options) for x in ("quick", None))
    assert 0 < quick.reads < standard.reads
    assert 0 < quick.tokens < standard.tokens
    assert "at effort standard: about" in repr(standard)
    assert len(script.requests) < quick.reads / 10
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="Every row has the label"):
        featopt.estimate(make_rows()[0], ["calm"] * 120, **options)


def test_a_slow_step_does_not_lengthen_the_forecast_of_the_next():
    frame = Frame("Training", share_done=0.5, seconds=1000, best=(), seconds_before=970)
    assert "about 30 s left" in frame.status


def test_the_telling_terms_are_shown_before_the_model_is_asked_anything(screens, capsys):
    def namer(request):
        shown.append(capsys.readouterr().err)
        return Script().namer(request)

    shown = []
    run(Script(namer=namer), method="pooled")
    assert "TF-IDF scores 1.00" in shown[0]
    terms = next(x for x in shown[0].splitlines() if "go with urgent" in x)
    assert "refund" in terms and "broken" in terms and "hello" not in terms
