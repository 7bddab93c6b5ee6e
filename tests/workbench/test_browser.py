import pytest
from jupyter_lab import BROWSER, notebook, run_cell
from playwright.sync_api import expect

OPEN = """
import numpy as np, featopt, scripted, tickets
random = np.random.default_rng(0)
late, card = random.random((2, 200)) < 0.3
texts = tickets.sentences(random, late=late, card=card)
texts = [f"<img src=x onerror=alert(1)> $a$. {x}" for x in texts]
result = featopt.optimize(
    texts, late | card, task="Why?", lm=scripted.Script().lm(), language="en", n_features=2,
    features=[scripted.says("late"), scripted.says("grey")], segments=["DE", "US"] * 100,
)
bench = result.explore()
bench"""
TAKE = """
new = bench.result
checks = new.reviews.answers.to_dict(), new.reviews.precision.item()
print("Taken:", *checks, new.edits, new.holdout.score)"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_person_reviews_rewords_and_takes_the_result_in_jupyterlab(tmp_path):
    with notebook(tmp_path, OPEN, TAKE) as (page, asked):
        run_cell(page, 0)
        bench = page.locator(".workbench")
        current = bench.locator(".current .text")

        def review(count):
            bench.locator(".texts").focus()
            for _ in range(count):
                page.keyboard.press("y" if "late" in current.inner_text() else "n")

        expect(current).to_contain_text("<img src=x onerror=alert(1)> $a$.")
        assert "Reader:" not in bench.inner_text()
        review(15)
        expect(bench.locator(".check")).to_contain_text("Answers in the sample: 15.")

        # The next answers reach no kernel.
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
        review(5)
        expect(bench.locator(".place")).to_contain_text("Not yet saved: 5.")
        run_cell(page, 0)
        expect(bench.locator(".check")).to_contain_text("sample: 20. They give precision 100%")

        bench.get_by_label("View").select_option("1")
        bench.get_by_label("Segment").select_option("=US")
        expect(bench.locator(".row mark")).to_have_count(6)
        assert all("late" in x and "img" not in x for x in bench.locator("mark").all_inner_texts())
        assert set(bench.locator(".row .quiet").all_inner_texts()) == {
            "Reader: yes, label: True, US"
        }

        bench.get_by_label("Feature").select_option("says_grey")
        bench.get_by_label("Statement").fill("The text has the word card.")
        bench.get_by_role("button", name="Reword").click()
        expect(bench.locator(".headline")).to_contain_text("macro F1 of 1.00")
        assert not bench.locator("img").count()
        run_cell(page, 1)
        taken = page.locator(".jp-OutputArea-output", has_text="Taken:")
        expect(taken).to_contain_text("{'says_late': 20} 1.0 ['reworded says_grey'] 1.0")
        assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in asked)
