"""Saves a picture of each page of a busy cluster, in light and dark: tour.py DIRECTORY"""

import json
import math
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from rig import Dev, launch, new_context
from steps import press, run_script

# Each queue's producer, its messages a second, and its consumer.
TRAFFIC = {
    "ORDERS.NEW": ("web-shop", 140, "order-service"),
    "PAYMENTS.REQUEST": ("order-service", 90, "payment-service"),
    "PAYMENTS.REPLY": ("payment-service", 85, "order-service"),
    "INVOICES.OUT": ("billing", 12, None),
    "SHIPPING.LABELS": ("warehouse", 3, None),
    "DEV.BALANCED": ("pricing", 60, None),
}
SET_UP = [
    *(f"DEFINE QLOCAL({name})" for name in [*TRAFFIC, "REFUNDS", "STOCK.ALERTS"] if not name.startswith("DEV.")),
    "ALTER QLOCAL(INVOICES.OUT) DESCR('Invoices that await the nightly run')",
    "DEFINE TOPIC(STOCK) TOPICSTR('stock') PMSGDLV(ALLAVAIL) NPMSGDLV(ALLAVAIL)",
    "DEFINE SUB(ALERTS) TOPICSTR('stock/+/low') DEST(STOCK.ALERTS)",
    "DEFINE SUB(ANALYTICS) TOPICSTR('stock/#') DESTCLAS(MANAGED) SELECTOR('region = ''EU''')",
    "ALTER QLOCAL(STOCK.ALERTS) PUT(DISABLED)",
    "STOP CHANNEL(DEV.QM4)",
]
DEV_FLAGS = ["--qmgrs", "4", "--members", "1"]
WATCHED_SECONDS = 20


def order() -> str:
    amount = round(random.uniform(5, 400), 2)
    return json.dumps({"order": random.randrange(10**6), "amount": amount, "currency": "EUR", "lines": 3}) + "\n"


def keep_busy(dev: Dev, done: threading.Event) -> None:
    producers = [(dev.start(name, "put", queue).stdin, rate) for queue, (name, rate, _) in TRAFFIC.items()]
    for queue, (_, _, name) in TRAFFIC.items():
        if name:
            output = dev.start(name, "get", queue, "--wait", "10m").stdout
            threading.Thread(target=lambda pipe: sum(1 for _ in pipe), args=[output], daemon=True).start()
    while not done.wait(0.5):
        for index, (pipe, rate) in enumerate(producers):
            swell = 1 + 0.4 * math.sin(time.monotonic() / 5 + index / 2) + random.uniform(-0.1, 0.1)
            pipe.write("".join(order() for _ in range(round(rate * swell / 2))).encode())
            pipe.flush()


def tour(page: Page, url: str, directory: Path) -> None:
    def save(name: str) -> None:
        for scheme in ["dark", "light"]:
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=directory / f"{name}-{scheme}.png")

    for path in ["", "queues", "queues/INVOICES.OUT", "dead-letters", "topics", "connections", "cluster"]:
        page.goto(f"{url}#/{path}")
        page.wait_for_timeout(1000 * (WATCHED_SECONDS if path in ["", "queues"] else 6))
        save(path.replace("/", "-") or "overview")
    page.goto(f"{url}#/dead-letters")
    page.locator("button.link").first.click()
    page.wait_for_timeout(1000)
    save("message")
    press(page, "Close")
    page.goto(f"{url}#/queues/REFUNDS")
    press(page, "Put a message")
    save("put")
    press(page, "Cancel")
    page.goto(f"{url}#/mqsc")
    run_script(page, "DISPLAY QLOCAL(PAY*) CURDEPTH MAXDEPTH\nDISPLAY QLOCL(X)")
    page.wait_for_timeout(1000)
    save("mqsc")


def main(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as data, Dev(Path(data), *DEV_FLAGS) as dev, sync_playwright() as playwright:
        dev.mqsc(*SET_UP)
        dev.run("publish", "stock/tea/low", "--property", "region=EU", given="".join(order() for _ in range(7)))
        dev.run("publish", "stock/coffee", "--retain", given=order())
        dev.run("put", "REFUNDS", given="".join(order() for _ in range(2000)))
        dev.start("refund-batch", "get", "REFUNDS")
        done = threading.Event()
        load = threading.Thread(target=keep_busy, args=[dev, done])
        load.start()
        try:
            tour(new_context(launch(playwright)).new_page(), dev.urls["a"], directory)
        finally:
            done.set()
            load.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
