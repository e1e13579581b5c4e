"""Each page, on an open queue manager in a cluster."""

import csv
import io
import re

from playwright.sync_api import expect

from rig import Dev
from steps import Visit, answer, card, press, put, rows, run_script, saved

DEV_FLAGS = ["--qmgrs", "2", "--members", "1"]
MARKUP = "<img src=x onerror=alert(1)></td><script>alert(2)</script>"
FORMULA = '=HYPERLINK("x"),"y'


def test_messages_are_put_read_moved_and_deleted_only_after_asking(dev: Dev, visit: Visit) -> None:
    dev.mqsc("DEFINE QLOCAL('Orders/EU%1')", "DEFINE QLOCAL(PARKED)")
    dev.run("put", "Orders/EU%1", given=b"\xc8\xc9\x00\nto move\nto delete\n")
    page = visit(dev.urls["a"] + "#/queues")
    page.get_by_role("link", name="Orders/EU%1").click()
    put(page, "from the page")

    press(page, "c8 c9 00")
    press(page, "EBCDIC")
    expect(page.locator("pre.body")).to_have_text("HI\\u{0}")
    answer(page, "Close")

    rows(page, "Messages", "to move").get_by_role("checkbox").check()
    press(page, "Move")
    page.get_by_label("To the queue").fill("NO.SUCH.QUEUE")
    press(page.get_by_role("dialog"), "Move")
    expect(page.get_by_role("alert")).to_contain_text("2085")
    page.get_by_label("To the queue").fill("PARKED")
    answer(page, "Move")
    expect(rows(page, "Messages")).to_have_count(3)
    assert dev.run("get", "PARKED") == "to move\n"

    rows(page, "Messages", "to delete").get_by_role("checkbox").check()
    press(page, "Delete")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert "to delete" in dev.run("browse", "Orders/EU%1")
    press(page, "Delete")
    answer(page, "Delete")
    assert dev.run("browse", "Orders/EU%1").splitlines()[1:] == ["from the page"]

    press(page, "Clear")
    answer(page, "Clear the queue")
    assert dev.run("browse", "Orders/EU%1") == ""
    expect(rows(page, "Recent activity").first.locator("td").first).to_have_text(re.compile(r"\d{4}-[\d :-]+"))


def test_messages_come_in_pages_and_by_selector_and_the_depth_is_live(dev: Dev, visit: Visit) -> None:
    dev.mqsc("DEFINE QLOCAL(DEEP)")
    dev.run("put", "DEEP", given="".join(f"number {number}\n" for number in range(60)))
    page = visit(dev.urls["a"] + "#/queues/DEEP")
    expect(rows(page, "Messages")).to_have_count(50)
    press(page, "Next")
    expect(rows(page, "Messages").locator(".preview")).to_have_text([f"number {number}" for number in range(50, 60)])
    page.get_by_label("Selector").fill("big = 9007199254740993")
    dev.run("put", "DEEP", "--property", "big:long=9007199254740993", given="chosen")
    expect(card(page, "Depth").locator(".key")).to_have_text("Messages61")
    expect(card(page, "Depth").locator("path.line")).to_have_count(1)
    # What was typed has outlasted a refresh.
    page.keyboard.press("Enter")
    press(page, "chosen")
    expect(page.get_by_role("dialog")).to_contain_text("9007199254740993")


def test_names_and_bodies_stay_text_in_pages_and_in_csv(dev: Dev, visit: Visit) -> None:
    name = f"{MARKUP}') DELETE QLOCAL('HOSTILE"
    quoted = name.replace("'", "''")
    dev.mqsc(f"DEFINE QLOCAL(HOSTILE) DESCR('{MARKUP}')", f"DEFINE SUB('{quoted}') TOPICSTR('{FORMULA}') DEST(HOSTILE)")
    dev.run("put", "HOSTILE", "--property", f"note={MARKUP}", given=f"{MARKUP}\n{FORMULA}\npay\u202egnp.exe\x1b[2J\n")
    dev.start("<b>bold</b>", "put", "HOSTILE")
    page = visit(dev.urls["a"] + "#/queues/HOSTILE")
    bodies = [MARKUP, FORMULA, "pay\\u{202e}gnp.exe\\u{1b}[2J"]
    expect(rows(page, "Messages").locator(".preview")).to_have_text(bodies)
    expect(page.locator(".heading p")).to_have_text(MARKUP)
    assert [row["Body"] for row in csv.DictReader(io.StringIO(saved(page, "Messages")))] == [
        MARKUP,
        f"'{FORMULA}",
        bodies[2],
    ]
    press(page, MARKUP)
    expect(page.get_by_role("dialog").get_by_text(MARKUP)).to_have_count(2)
    answer(page, "Close")

    page.get_by_role("link", name="Connections").click()
    expect(rows(page, "All connections", "<b>bold</b>")).to_have_count(1)
    page.get_by_role("link", name="Topics").click()
    expect(rows(page, "Topic tree", FORMULA)).to_have_count(1)
    assert [name, f"'{FORMULA}"] in [row[:2] for row in csv.reader(io.StringIO(saved(page, "Subscriptions")))]
    press(rows(page, "Subscriptions", MARKUP), "Delete")
    answer(page, "Delete the subscription")
    expect(rows(page, "Subscriptions", MARKUP)).to_have_count(0)
    assert "CURDEPTH(3)" in dev.mqsc("DISPLAY QLOCAL(HOSTILE) CURDEPTH")

    page.goto(f"{dev.urls['a']}#/queues/{MARKUP}%")
    expect(page.locator("h1")).to_contain_text("script")
    expect(page.locator("main img, main script")).to_have_count(0)
    policy = set(page.reload().headers["content-security-policy"].split("; "))
    assert {"script-src 'self'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} <= policy


def test_a_publication_is_retained_and_cleared(dev: Dev, visit: Visit) -> None:
    page = visit(dev.urls["a"] + "#/topics")
    press(page, "Publish a message")
    page.get_by_label("Topic", exact=True).fill("prices/tea")
    page.get_by_label("Body").fill("3.20")
    page.get_by_label("Retain it").check()
    answer(page, "Publish")
    assert "3.20" in dev.run("subscribe", "prices/tea", "--count", "1")
    press(rows(page, "Topic tree", "prices/tea"), "Clear")
    answer(page, "Clear it")
    expect(rows(page, "Topic tree", "retained")).to_have_count(0)


def test_dead_letters_are_grouped_and_sent_back(dev: Dev, visit: Visit) -> None:
    dev.mqsc(
        "DEFINE QLOCAL(SHUT)",
        "DEFINE TOPIC(NEWS) TOPICSTR('news') PMSGDLV(ALLAVAIL) NPMSGDLV(ALLAVAIL)",
        "DEFINE SUB(READER) TOPICSTR('news') DEST(SHUT)",
        "ALTER QLOCAL(SHUT) PUT(DISABLED)",
    )
    dev.run("publish", "news", given="one\ntwo\nthree\n")
    dev.mqsc("ALTER QLOCAL(SHUT) PUT(ENABLED)")
    page = visit(dev.urls["a"] + "#/dead-letters")
    rows(page, "Messages", "two").get_by_role("checkbox").check()
    press(card(page, "Messages"), "Send back")
    answer(page, "Send back")
    group = rows(page, "By reason", "2051 MQRC_PUT_INHIBITED")
    expect(group.locator(".number").first).to_have_text("2")
    press(group, "Send back")
    answer(page, "Send back")
    expect(group).to_have_count(0)
    assert dev.run("get", "SHUT") == "two\none\nthree\n"


def test_an_open_unit_of_work_is_shown_and_ended(dev: Dev, visit: Visit) -> None:
    dev.mqsc("DEFINE QLOCAL(STUCK)")
    dev.run("put", "STUCK", given="x" * 500_000)
    # It commits only what it has written out, and nobody reads that.
    dev.start("stuck-reader", "get", "STUCK")
    page = visit(dev.urls["a"] + "#/connections")
    press(rows(page, "Open units of work", "stuck-reader"), "End")
    answer(page, "End the connection")
    expect(rows(page, "Open units of work")).to_have_count(0)
    assert len(dev.run("get", "STUCK", "--count", "1", "--wait", "60s")) == 500_001


def test_the_map_follows_a_channel(dev: Dev, visit: Visit) -> None:
    page = visit(dev.urls["a"] + "#/cluster")
    expect(page.locator(".node .title")).to_have_text(["QM2", "QM1"])
    sender = rows(page, "Channels", "Cluster sender").filter(has_text="QM2")
    press(sender, "Stop")
    answer(page, "Stop")
    dev.run("put", "DEV.BALANCED@QM2", given="a\nb\n")
    expect(page.locator(".flow.bad text")).to_have_text("stopped · 2 waiting")
    press(sender, "Start")
    answer(page, "Start")
    expect(page.locator(".flow.good")).to_have_count(2)


def test_the_mqsc_box_runs_nothing_of_a_destructive_script_until_it_is_confirmed(dev: Dev, visit: Visit) -> None:
    page = visit(dev.urls["a"] + "#/mqsc")
    run_script(page, "DEFINE QLOCAL(BOXED)\nDISPLAY QLOCL(BOXED)\nDEFINE USER(boxed) PASSWORD('hidden words')")
    expect(card(page, "Results").locator("pre")).to_have_class(["good", "bad", "good"])
    expect(card(page, "Results")).not_to_contain_text("hidden words")
    run_script(page, "DEFINE QLOCAL(BOXED.2)\ndelete ql(BOXED)")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("delete ql(BOXED)")
    answer(page, "Cancel")
    assert re.findall(r"QUEUE\((.*?)\)", dev.mqsc("DISPLAY QLOCAL(BOXED*)")) == ["BOXED"]
    press(page, "Run")
    answer(page, "Run the script")
    assert re.findall(r"QUEUE\((.*?)\)", dev.mqsc("DISPLAY QLOCAL(BOXED*)")) == ["BOXED.2"]
