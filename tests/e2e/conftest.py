"""Fixtures for tests that drive the built program, which is build/bin/octavo or $OCTAVO_PROGRAM."""

import shutil

import pytest

from scripts.harness.program import Octavo, default_program, has_gpu
from tests.e2e.one_input import restart_draws


def pytest_collectstart():
    restart_draws()


def pytest_runtest_setup():
    restart_draws()


@pytest.fixture(scope="session")
def program():
    path = default_program()
    if not path.is_file():
        pytest.fail(f"{path} is missing: run scripts/build.sh, or set OCTAVO_PROGRAM", pytrace=False)
    return path


@pytest.fixture
def octavo(program, tmp_path):
    """The program, run in the test's own `tmp_path`."""
    return Octavo(program, tmp_path, timeout_s=300)


@pytest.fixture
def gpu():
    if not has_gpu():
        pytest.skip("this machine has no NVIDIA GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if path is None:
        pytest.skip("this machine has no Chromium; scripts/test.sh installs it")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Opens an HTML file. The test fails if the page logs anything, opens a dialog or makes a request."""
    context = browser.new_context(viewport={"width": 1440, "height": 900}, offline=True)
    faults = []

    def load(path):
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        assert faults == []
        return page

    yield load
    context.close()
    assert faults == []
