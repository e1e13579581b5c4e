"""What a user does on any page."""

from collections.abc import Callable

from playwright.sync_api import Locator, Page, expect

Visit = Callable[..., Page]


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def rows(page: Page, title: str, text: str = "") -> Locator:
    return card(page, title).locator("tbody tr").filter(has_text=text)


def press(within: Page | Locator, label: str) -> None:
    within.get_by_role("button", name=label, exact=True).click()


def answer(page: Page, label: str) -> None:
    """Presses a button of the open dialog, which must then close."""
    press(page.get_by_role("dialog"), label)
    expect(page.get_by_role("dialog")).to_have_count(0)


def put(page: Page, body: str) -> None:
    press(page, "Put a message")
    page.get_by_label("Body").fill(body)
    answer(page, "Put")
    expect(rows(page, "Messages", body)).to_have_count(1)


def run_script(page: Page, script: str) -> None:
    page.get_by_label("Commands").fill(script)
    page.keyboard.press("Control+Enter")


def saved(page: Page, title: str) -> str:
    with page.expect_download() as download:
        press(card(page, title), "CSV")
    return download.value.path().read_text(encoding="utf-8-sig")
