"""The list of queues, when it is long."""

from pathlib import Path

from playwright.sync_api import expect

from rig import Dev
from steps import Visit, card, press, rows, saved

QUEUES = 10_000


def test_ten_thousand_queues_are_paged_sorted_filtered_and_saved(tmp_path: Path, visit: Visit) -> None:
    script = tmp_path / "queues.mqsc"
    script.write_text("".join(f"DEFINE QLOCAL(MANY.{number})\n" for number in range(QUEUES)))
    with Dev(tmp_path, "--members", "1", "--mqsc", str(script)) as dev:
        dev.run("put", "MANY.7777", given="deepest")
        page = visit(dev.urls["a"] + "#/queues")
        expect(card(page, "Local queues")).to_contain_text("1–50 of 10,001")
        press(page, "Depth")
        expect(rows(page, "Local queues").first).to_contain_text("MANY.7777")
        assert len(saved(page, "Local queues").splitlines()) == QUEUES + 2
        page.get_by_label("Filter").fill("many.999")
        expect(rows(page, "Local queues")).to_have_count(11)
