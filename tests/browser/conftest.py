import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

# Playwright is given a browser, so it downloads none. These keep Chromium itself off the network.
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
NAMES = ("chromium", "chromium-browser", "google-chrome")

expect.set_options(timeout=10_000)


@pytest.fixture(scope="session")
def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    if not path:
        pytest.fail("Chromium is not on the PATH. Install it, or set CHROMIUM to its program.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=FLAGS, ignore_default_args=["--hide-scrollbars"]
        )


@pytest.fixture(scope="session")
def context(browser):
    return browser.new_context(offline=True)


@pytest.fixture
def show(context, tmp_path):
    """Opens a saved report. An error in its script, or a request for anything else, fails."""
    page, path = context.new_page(), tmp_path / "report.html"
    problems, requests = [], set()
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def show(report, width=1280):
        report.save(path)
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert problems == []
    assert requests == {path.as_uri()}
