import threading

from support.report_ledgers import conversation
from support.runs import Provider, small_plan, start, wait_until

from studyledger.analyses.viewer.server import serve
from studyledger.ledger.runner.runs import run_study


def test_the_page_follows_a_run_through_a_kill_and_a_resume(browser, tmp_path, provide):
    def shows(*parts):
        wait_until(lambda: all(part in browser.texts("main")[0] for part in parts))

    def script(step, n):
        if "/q1/" in step:
            gates[n - 1].wait(120)

    gates = [threading.Event(), threading.Event()]
    provide(Provider(script))
    ledger, plan = tmp_path / "study.jsonl", small_plan(tmp_path, 2, generations=1, agents=3)
    with start("run", ledger, "--plan", plan) as first:
        try:
            wait_until(lambda: ledger.exists() and ledger.stat().st_size)
            with serve(ledger) as address:
                browser.open(address)
                browser.value("window.neverReloaded = true")
                shows("Running", "1 of 2 questions finished", "6 for 6 planned calls", "a minute")
                first.kill()
                shows("Not running", "no process is running it")
                second = threading.Thread(target=run_study, args=(ledger,))
                second.start()
                shows("Running", "interrupted 3", "model.interrupted")
                gates[1].set()
                shows("Finished", "2 of 2 questions finished", "study.finished", "Read its report")
                second.join()
                assert browser.errors() == [] and browser.value("window.neverReloaded")
            wait_until(lambda: browser.value("document.getElementById('lost').checkVisibility()"))
        finally:
            first.kill()
            for gate in gates:
                gate.set()


def test_a_transcript_and_a_query_can_be_reached_by_keyboard_on_a_phone(browser, tmp_path):
    def enter(selector, text=""):
        browser.tab_to(selector)
        browser.type(text)
        with browser.loading():
            browser.press(*["Tab"] * (selector == "textarea"), "Enter")
        assert browser.errors() == [] and browser.fits_the_screen()
        asked = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
        assert all(url.startswith((address, "data:")) for url in asked)

    with serve(conversation(tmp_path)) as address:
        browser.open(address, 360)
        wait_until(lambda: browser.texts("#latest"))
        enter("[href=units]")
        enter("[type=search]", "one PIXEL")
        enter("td a")
        assert "It may be a dot." in browser.texts(".said")
        assert browser.value("[...document.images].map((image) => image.naturalWidth)") == [1]
        browser.value("document.querySelector('nav a').focus()")
        enter("[href=sql]")
        enter("textarea", "SELECT reply FROM model_calls WHERE key = 'second'")
        assert browser.texts("td") == ["A Dot"]
