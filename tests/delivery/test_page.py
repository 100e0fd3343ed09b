"""The page that a node serves at /."""

import pytest
from playwright.sync_api import expect

from rig import post, posts
from screen import has_status, shows


def tab(page, name):
    return page.get_by_role("radio", name=name, exact=True)


def test_tabs_work_under_a_path_prefix_and_can_be_linked_to(page, node, start_host):
    proxy = start_host(upstream=node.url)
    page.goto(f"{proxy.url}/hot/")
    shows(page, 1, 2, 3)
    expect(page.locator(".hl-field").first).to_have_text("4,999 likes")
    expect(page.locator(".hl-age")).to_contain_text("Updated")
    tab(page, "cold").click()
    tab(page, "odd").click()
    shows(page, 3, 1)
    page.reload()
    shows(page, 3, 1)
    expect(tab(page, "cold")).to_be_checked()
    expect(tab(page, "odd")).to_be_checked()
    assert all(path.startswith("/hot/") for _, path, _ in proxy.log)


def test_the_keyboard_reaches_everything(page, start_node):
    page.goto(start_node(posts(50)).url)
    expect(tab(page, "hot")).to_be_checked()
    for key in ["Tab", "ArrowLeft", "Tab", "ArrowDown"]:
        page.keyboard.press(key)
    expect(tab(page, "even")).to_be_focused()
    shows(page, *range(50, 10, -2))
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Post 50")).to_be_focused()
    for key in ["Tab"] * 21 + ["Enter"]:
        page.keyboard.press(key)
    shows(page, 10, 8, 6, 4, 2)
    expect(page.get_by_role("button", name="Next")).to_be_focused()


@pytest.mark.parametrize(("motion", "moved"), [("no-preference", ["3", "1", "2"]), ("reduce", [])])
def test_rows_move_and_keep_the_focus(page, node, motion, moved):
    page.emulate_media(reduced_motion=motion)
    page.add_init_script(
        """window.moved = [];
        const animate = Element.prototype.animate;
        Element.prototype.animate = function (...args) {
            moved.push(this.dataset.id);
            return animate.apply(this, args);
        };"""
    )
    page.goto(node.url)
    link = page.get_by_role("link", name="Post 3")
    link.focus()
    node.promote(3)
    shows(page, 3, 1, 2)
    expect(link).to_be_focused()
    assert page.evaluate("moved") == moved


def test_a_thousand_categories_fit_a_phone(page, start_node):
    rows = [post(id, category=f"topic {id}") for id in range(1, 1001)]
    rows[0] |= {"title": "x" * 300, "category": "y" * 200}
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(start_node(rows).url)
    tabs = page.locator("#categories input")
    expect(tabs).to_have_count(1001)
    expect(page.locator(".hl-title").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.get_by_role("searchbox").fill("Topic 777")
    expect(tabs).to_have_count(2)
    tab(page, "topic 777").click()
    shows(page, 777)


def test_chinese_is_marked_as_chinese(page, start_node):
    rows = [post(1, title="夜班火车", category="旅行"), post(2, title="夜行列車の旅")]
    page.goto(start_node(rows).url)
    expect(page.locator(".hl-title:lang(zh)")).to_have_text(["夜班火车"])
    tab(page, "旅行").click()
    expect(page.locator(".hl-title")).to_have_text(["夜班火车"])


def test_a_dead_node_gets_a_notice(page, node):
    page.goto(node.url)
    shows(page, 1, 2, 3)
    node.kill()
    expect(page.get_by_role("status")).to_contain_text("not answering")
    shows(page, 1, 2, 3)


def test_a_stale_list_gets_a_notice(page, start_node):
    node = start_node(env={"HOTLIST__RANKING__SCHEDULE": "* * * * * *"})
    page.goto(node.url)
    has_status(page, "fresh")
    node.sql("ALTER TABLE posts RENAME TO away")
    expect(page.get_by_role("status")).to_contain_text("out of date")
    shows(page, 1, 2, 3)
    node.sql("ALTER TABLE away RENAME TO posts")
    expect(page.get_by_role("status")).to_be_empty()
