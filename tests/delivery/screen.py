"""What a reader sees of a <hot-list>."""

from playwright.sync_api import expect

from rig import titles


def shows(page, *ids):
    expect(page.locator(".hl-title")).to_have_text(titles(*ids))


def has_status(page, status):
    expect(page.locator("hot-list")).to_have_attribute("data-status", status)


def after_polls(page, count):
    page.locator("hot-list").evaluate(
        """(list, count) => new Promise((resolve, reject) => {
            list.addEventListener("change", () => --count || resolve());
            AbortSignal.timeout(20000).onabort = () => reject(new Error("polling has stopped"));
        })""",
        count,
    )
