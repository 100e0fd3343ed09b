from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from rig import PATIENCE, Host, Node, get, posts

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_node(tmp_path_factory, cleanup):
    def start(rows=None, **options):
        node = Node(tmp_path_factory.mktemp("node"), posts(3) if rows is None else rows, **options)
        cleanup.callback(node.kill)
        node.start()
        return node

    return start


@pytest.fixture
def node(start_node):
    return start_node()


@pytest.fixture
def start_host(tmp_path_factory, cleanup):
    def start(folder=None, upstream=None):
        host = Host(folder or tmp_path_factory.mktemp("host"), upstream)
        cleanup.callback(host.close)
        return host

    return start


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium")


@pytest.fixture
def page(browser):
    """Fails the test on an uncaught error, a breach of the CSP, or a script that got to run."""
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
    yield page
    page.context.close()
    assert not problems


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """hotlist.js as the binary serves it."""
    node = Node(tmp_path_factory.mktemp("node"), [])
    try:
        node.start()
        return get(f"{node.url}/hotlist.js").content
    finally:
        node.kill()


@pytest.fixture
def site(start_host, client):
    """A site on an origin of its own, with a copy of the client that outlives the nodes."""
    host = start_host()
    (host.folder / "hotlist.js").write_bytes(client)
    return host


@pytest.fixture
def embed(page, site):
    """Opens a page of the site that holds a <hot-list>."""

    def embed(src, attributes="", script="/hotlist.js"):
        name = f"{len(site.log)}.html"
        (site.folder / name).write_text(
            f'<!doctype html><meta charset="utf-8"><script type="module" src="{script}"></script>'
            f'<hot-list src="{src}" {attributes} interval="0.1"></hot-list>'
        )
        page.goto(f"{site.url}/{name}")

    return embed
