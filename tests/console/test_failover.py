"""Three open members, some of which are lost."""

import signal

from playwright.sync_api import expect

from rig import Dev
from steps import Visit, answer, card, press, put

DEV_FLAGS: list[str] = []
QUEUE = "#/queues/DEV.QUEUE.1"


def test_the_switchover_button_makes_a_standby_active(dev: Dev, visit: Visit) -> None:
    active, [standby, _] = dev.settled()
    page = visit(dev.urls[active])
    press(card(page, f"Member {standby}"), "Make active")
    answer(page, "Switch over")
    expect(card(page, f"Member {standby}").locator(".badge")).to_have_text("active")
    assert dev.settled()[0] == standby


def test_a_standbys_page_carries_on_and_that_of_the_killed_member_moves(dev: Dev, visit: Visit) -> None:
    active, standbys = dev.settled()
    staying, moving = visit(dev.urls[standbys[0]] + QUEUE), visit(dev.urls[active] + QUEUE)
    put(staying, "before")
    expect(moving.locator("#side")).to_contain_text("3 of 3 members in sync")
    dev.send(active, signal.SIGKILL)
    put(staying, "during")
    moving.wait_for_url(lambda url: url in [dev.urls[standby] + QUEUE for standby in standbys])
    put(moving, "after")
    assert staying.url == dev.urls[standbys[0]] + QUEUE
    assert dev.run("get", "DEV.QUEUE.1") == "before\nduring\nafter\n"


def test_without_a_quorum_the_page_says_why_and_then_recovers(dev: Dev, visit: Visit) -> None:
    active, standbys = dev.settled()
    with dev.frozen(standbys):
        page = visit(dev.urls[active])
        expect(page.get_by_role("status")).to_contain_text("waiting for a majority, 2 of the 3 members")
        expect(card(page, f"Member {standbys[0]}")).to_contain_text("unreachable")
        page.goto(dev.urls[active] + QUEUE)
    expect(page.get_by_role("status")).to_be_empty()
    expect(card(page, "Messages")).to_contain_text("There was no message")
    put(page, "back again")
