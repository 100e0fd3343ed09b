"""Whatever a title, a category or a link holds, it stays text everywhere."""

import pytest
from playwright.sync_api import expect

from rig import post

TEXTS = [
    "</script><script>alert(1)</script>",
    "\"'><img src=x onerror=alert(1)>",
    "../../../outside",
    "one\u2028two\u2029three",
    "a&amp;b=c#d ${alert(1)} \\",
    "<!--<script>",
]
BAD_LINKS = [
    "javascript:alert(1)",
    " JaVaScRiPt:alert(1)",
    "java\tscript:alert(1)",
    "\x01javascript:alert(1)",
    "data:text/html,<script>alert(1)</script>",
    " ",
]


@pytest.fixture
def node(start_node):
    return start_node(
        [
            post(id, title=text, content=text, category=text, url=link, image=link)
            for id, (text, link) in enumerate(zip(TEXTS, BAD_LINKS, strict=True), 1)
        ]
    )


def holds_only_text(page, *selectors):
    expect(page.locator("li")).to_have_count(len(TEXTS))
    for selector in selectors:
        assert page.locator(selector).all_text_contents() == TEXTS
    expect(page.locator("li script, li [href], li [src]")).to_have_count(0)


def test_in_the_page(page, node):
    page.goto(node.url)
    holds_only_text(page, ".hl-title", ".hl-category")
    for position, text in enumerate(sorted(TEXTS), 1):
        page.locator("#categories input").nth(position).click()
        page.reload()
        expect(page.locator(".hl-title")).to_have_text([text])
        assert page.locator("h2").text_content() == text


def test_in_the_widget_on_an_export(page, node, embed, start_host):
    embed(start_host(node.exported()).url)
    holds_only_text(page, ".hl-title", ".hl-category")
    for text in TEXTS:
        page.locator("hot-list").evaluate("(it, text) => it.setAttribute('category', text)", text)
        expect(page.locator(".hl-title")).to_have_text([text])


def test_in_top_html(page, node, start_host):
    page.goto(f"{start_host(node.exported()).url}/hot/top.html")
    holds_only_text(page, "li > span")


def test_in_top_js_imported_or_pasted(page, node, start_host):
    files = start_host(node.exported())
    module = (node.export / "hot/top.js").read_text()
    pasted = module.replace("export default", "window.pasted =", 1)
    (node.export / "pasted.html").write_text(f'<meta charset="utf-8"><script>{pasted}</script>')
    page.goto(f"{files.url}/pasted.html")
    assert page.evaluate("pasted") == node.ranking()
    assert page.evaluate("import('/hot/top.js').then((module) => module.default)") == node.ranking()


def test_web_links_and_pictures_are_shown(page, site, start_node, embed):
    (site.folder / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9"/>')
    node = start_node(
        [post(1, image=f"{site.url}/a.svg"), post(2, url="https://example.com/?a&b", image="none")]
    )
    embed(node.url)
    links, pictures = page.get_by_role("link"), page.locator("img")
    expect(links.first).to_have_attribute("href", f"{site.url}/posts/1")
    expect(links.last).to_have_attribute("href", "https://example.com/?a&b")
    expect(pictures.first).to_have_js_property("naturalWidth", 9)
    expect(pictures.last).to_be_hidden()
    # The page's CSP lets in pictures from other origins.
    page.goto(node.url)
    expect(pictures.first).to_have_js_property("naturalWidth", 9)
