import re

import pytest

from tests.cluster.processes import wait_until
from tests.helpers import format_flags

pytestmark = pytest.mark.slow

PAGE_TIMEOUT_MILLISECONDS = 120_000


def test_dashboard_updates_and_listens_only_on_loopback(
    browser_page, process_manager, click_store, tmp_path
):
    flags = format_flags({"atoms": 256, "passes": 4, "patches": 100_000, "workers": 2})
    client = process_manager.start_command("train", click_store, "-o", tmp_path / "run", *flags)
    client.wait_until(lambda: "Dashboard:" in client.output)
    browser_page.goto(re.search(r"http://127\.0\.0\.1:\d+/distcachalot", client.output)[0])
    learning_row = browser_page.locator("tr", has_text="Learning atoms")
    initial_text = learning_row.inner_text(timeout=PAGE_TIMEOUT_MILLISECONDS)
    assert "patches per second" in initial_text

    listening_addresses = {
        connection.laddr.ip
        for process in client.list_process_tree()
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert listening_addresses == {"127.0.0.1"}

    wait_until(lambda: learning_row.inner_text() != initial_text)
    browser_page.get_by_text("Grouped ARMSE").wait_for(timeout=PAGE_TIMEOUT_MILLISECONDS)
    objectives = browser_page.evaluate(
        "[...Bokeh.documents[0].all_models].find(model => model.data?.y?.length).data.y"
    )
    assert objectives[-1] < objectives[0]
    browser_page.screenshot(path=tmp_path / "dashboard.png")
    assert client.wait_for_exit().exit_status == 0
