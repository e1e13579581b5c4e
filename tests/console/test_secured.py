"""Three members with TLS and sign-in. The browser is not told of their throwaway CA."""

import signal

from playwright.sync_api import expect

from rig import Dev
from steps import Visit, answer, card, press, put, rows, run_script

DEV_FLAGS = ["--tls"]


def test_a_password_gives_only_its_users_authority_until_it_changes(dev: Dev, visit: Visit) -> None:
    dev.mqsc(
        "DEFINE QLOCAL(MINE)",
        "DEFINE USER(clerk) PASSWORD('first one')",
        "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('clerk') AUTHADD(CONNECT)",
        "SET AUTHREC PROFILE(MINE) OBJTYPE(QUEUE) PRINCIPAL('clerk') AUTHADD(DSP,PUT,BROWSE)",
    )
    _, [standby, _] = dev.settled()
    credentials = {"username": "clerk", "password": "first one"}
    page = visit(dev.urls[standby], ignore_https_errors=True, http_credentials=credentials)
    expect(page.locator("#side")).to_contain_text("Signed in as clerk")
    press(card(page, f"Member {standby}"), "Make active")
    press(page, "Switch over")
    expect(page.get_by_role("alert")).to_contain_text("2035")
    answer(page, "Cancel")

    page.get_by_role("link", name="Queues").click()
    expect(rows(page, "Local queues").locator("a")).to_have_text(["MINE"])
    page.get_by_role("link", name="MINE").click()
    put(page, "kept")
    page.get_by_label("Choose all").check()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("alert")).to_contain_text("2035")
    answer(page, "Cancel")
    assert dev.run("browse", "MINE") == "kept\n"

    dev.mqsc("ALTER USER(clerk) PASSWORD('second one')")
    expect(page.get_by_role("status")).to_contain_text("no longer signed in")


def test_a_certificate_signs_in_and_carries_on_through_a_kill(dev: Dev, visit: Visit) -> None:
    active, [standby, _] = dev.settled()
    url, files = dev.urls[standby], dev.directory / "tls/admin"
    certificate = {"origin": url.rstrip("/"), "certPath": files / "tls.crt", "keyPath": files / "tls.key"}
    page = visit(url + "#/mqsc", ignore_https_errors=True, client_certificates=[certificate])
    run_script(page, "DEFINE QLOCAL(BEFORE)")
    expect(card(page, "Results").locator("pre.good")).to_have_count(1)
    dev.send(active, signal.SIGKILL)
    run_script(page, "DEFINE QLOCAL(AFTER)")
    expect(card(page, "Results").locator("pre.good")).to_have_count(2)
    [record] = [line for line in dev.run("audit", "--json").splitlines() if "queue AFTER" in line]
    assert all(part in record for part in ["CN=admin", "certificate", "KeelMQ console"])
