"""hotlist.js on a site's own page."""

import signal

import pytest
from playwright.sync_api import expect

from rig import post, posts, until
from screen import after_polls, has_status, shows


def test_two_lines_of_html_are_enough(page, node, embed):
    embed(node.url, script=f"{node.url}/hotlist.js")
    shows(page, 1, 2, 3)


def test_src_takes_every_form(page, node, embed, start_host):
    files = start_host(node.exported()).url
    for src, attributes, ids in [
        (node.url, "", [1, 2, 3]),
        (f"{node.url}/", 'board="cold" limit="2"', [3, 2]),
        (node.url.removeprefix("http://"), 'category="odd"', [1, 3]),
        (f"{node.url}/ranking?board=cold&category=odd", "", [3, 1]),
        (f"{node.url}/ranking?board=cold&limit=2", 'board="hot"', [1, 2]),
        (files, "", [1, 2, 3]),
        (f"{files}/", 'board="cold" category="odd"', [3, 1]),
        (f"{files}/index.json", 'category="even"', [2]),
        (f"{files}/cold/top.json", "", [3, 2, 1]),
        (f"{files}/cold/top.json", 'category="odd"', [3, 1]),
        (f"{files}/cold/top.json", 'board="hot"', [1, 2, 3]),
        (f"{files}/none,{node.url}", "", [1, 2, 3]),
        (f" http://[ ,\n {files}/none/ranking?board=cold  {files} ", "", [3, 2, 1]),
    ]:
        embed(src, attributes)
        has_status(page, "fresh")
        shows(page, *ids)


def test_unknown_names_mean_the_same_on_a_node_and_an_export(page, node, embed, start_host):
    for src in [node.url, start_host(node.exported()).url]:
        embed(src, 'category="none"')
        expect(page.get_by_text("Nothing here yet")).to_be_visible()
        embed(src, 'board="none"')
        expect(page.get_by_role("status")).to_contain_text("could not be loaded")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_the_next_node_takes_over(page, start_node, embed, end):
    first, second = start_node(), start_node()
    second.promote(3)
    embed(f"{first.url} {second.url}", 'timeout="1"')
    shows(page, 1, 2, 3)
    first.child.send_signal(end)
    shows(page, 3, 1, 2)
    has_status(page, "fresh")


def test_a_failing_endpoint_rests_and_is_used_again(page, node, embed, start_host):
    proxy = start_host(upstream=node.url)
    proxy.failure = 503
    embed(f"{proxy.url}/hot {node.url}")
    shows(page, 1, 2, 3)
    after_polls(page, 10)
    assert 1 <= len(proxy.statuses("/ranking")) <= 5
    proxy.failure = None
    until(lambda: 200 in proxy.statuses("/ranking"))


def test_an_export_stands_in_for_dead_nodes(page, start_node, embed, start_host):
    first, second = start_node(), start_node([post(5), post(6)])
    embed(f"{first.url} {start_host(second.exported()).url}", 'category="odd"')
    shows(page, 1, 3)
    first.kill()
    second.kill()
    shows(page, 5)


def test_the_last_list_survives_a_reload_with_every_node_dead(page, node, embed):
    embed(node.url)
    shows(page, 1, 2, 3)
    node.kill()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("not answering")
    shows(page, 1, 2, 3)
    node.start()
    expect(page.get_by_role("status")).to_be_empty()


def test_the_saved_list_does_not_wait_for_the_network(page, node, embed):
    embed(node.url, 'timeout="600"')
    shows(page, 1, 2, 3)
    node.child.send_signal(signal.SIGSTOP)
    page.reload()
    shows(page, 1, 2, 3)
    has_status(page, "saved")


@pytest.mark.parametrize(
    "damage",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('forbidden') }})",
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }",
        "Storage.prototype.getItem = () => '{not json'",
        "Storage.prototype.getItem = () => JSON.stringify({list: {version: 9e15, items: [null]}})",
    ],
    ids=["forbidden", "full", "not JSON", "not a list"],
)
def test_broken_storage_does_no_harm(page, node, embed, damage):
    page.add_init_script(damage)
    embed(node.url)
    shows(page, 1, 2, 3)


def test_storage_stays_bounded(page, node, embed):
    embed(node.url)
    page.evaluate("localStorage.theirs = 'kept'")
    for category in range(15):
        page.evaluate(f"document.querySelector('hot-list').setAttribute('category', {category})")
        after_polls(page, 1)
    assert page.evaluate("[localStorage.length, localStorage.theirs]") == [13, "kept"]


def test_polling_another_origin_gets_304(page, site, start_node, embed, start_host):
    node = start_node(origins=[site.url])
    proxy = start_host(upstream=node.url)
    embed(f"{proxy.url}/hot")
    after_polls(page, 4)
    assert proxy.statuses("/ranking")[:3] == [200, 304, 304]
    node.promote(2)
    shows(page, 2, 1, 3)


def test_polling_an_export_needs_no_preflight(page, node, embed, start_host):
    files = start_host(node.exported())
    embed(f"{files.url}/index.json")
    after_polls(page, 4)
    assert files.statuses("/top.json")[:3] == [200, 304, 304]
    assert {method for method, _, _ in files.log} == {"GET"}


def test_an_origin_that_is_not_listed_reads_nothing(page, start_node, embed):
    embed(start_node(origins=["https://example.com"]).url)
    has_status(page, "offline")
    shows(page)


def test_an_older_answer_is_ignored_for_a_minute(page, start_node, embed):
    behind, ahead = start_node(), start_node()
    ahead.promote(3)
    page.clock.install()
    embed(f"{ahead.url} {behind.url}")
    shows(page, 3, 1, 2)
    ahead.kill()
    has_status(page, "saved")
    page.clock.fast_forward(40_000)
    # A reload neither lets the older list in nor starts the minute again.
    page.reload()
    after_polls(page, 3)
    shows(page, 3, 1, 2)
    page.clock.fast_forward(20_000)
    shows(page, 1, 2, 3)


def test_a_hidden_tab_rests(page, node, embed):
    # Headless Chromium never hides a tab, so the test plays that part.
    set_hidden = """(hidden) => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.clock.install()
    embed(node.url)
    shows(page, 1, 2, 3)
    page.evaluate(set_hidden, True)
    page.evaluate("() => { const f = fetch; window.n = 0; fetch = (...a) => (n++, f(...a)) }")
    node.promote(3)
    page.clock.run_for(600_000)
    assert page.evaluate("n") == 0
    page.evaluate(set_hidden, False)
    shows(page, 3, 1, 2)


def test_paging_asks_the_server_nothing(page, start_node, embed):
    node = start_node(posts(7))
    embed(node.url, 'limit="5" page-size="2"')
    shows(page, 1, 2)
    node.kill()
    for button, ids in [("Next", [3, 4]), ("Next", [5]), ("Next", [5]), ("Previous", [3, 4])]:
        page.get_by_role("button", name=button).press("Enter")
        shows(page, *ids)


def test_the_widget_speaks_the_pages_chinese(page, node, embed):
    embed(node.url, 'lang="zh-CN" page-size="2"')
    expect(page.get_by_role("button", name="下一页")).to_be_visible()


def test_watch_works_without_the_widget(page, node, site):
    page.goto(site.url)
    state = page.evaluate(
        """async (src) => {
            const { watch } = await import("/hotlist.js");
            return new Promise((resolve) => watch({ src: [src], board: "cold" }, resolve));
        }""",
        node.url,
    )
    assert state == {"status": "fresh", "list": node.ranking(board="cold")}
