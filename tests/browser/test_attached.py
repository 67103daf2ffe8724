"""The page of a run that a script trains."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_slider, get_slider_input
from tests.support.charts import wait_for_chart
from tests.support.server import TIMEOUT_SECONDS, wait_until

SCRIPT = """
import sys, time, numpy, pposcope

tunable = {"clip_range": 0.2, "bonus": 1.5, "uses_bonus": True}
with pposcope.attach(tunable=tunable, data=sys.argv[1]) as run:
    print(run.id, flush=True)
    for update in range(1, 10**9):
        settings = run.begin_update()
        time.sleep(0.2)
        run.log_minibatch(numpy.linspace(0.7, 1.3, 64))
        run.end_update(64 * update)
print(settings)
"""


@pytest.mark.slow
def test_the_page_offers_what_the_script_allows(page, server, api, assert_accessible):
    command = [sys.executable, "-c", SCRIPT, server.data_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            run_id = process.stdout.readline().strip()
            wait_until(lambda: api.get(f"/api/runs/{run_id}").is_success, "the run")
            page.goto(f"/?run={run_id}")
            wait_for_chart(page, "Probability ratios")
            commands = page.get_by_role("group", name="Run commands")
            commands.get_by_role("button", name="Pause").click()
            update = api.wait_for_run(run_id, "paused")["update"]
            expect(commands.get_by_role("button", name="Fork")).to_have_count(0)
            expect(get_slider(page, "learning_rate")).to_have_count(0)
            expect(page.get_by_role("region", name="Attached run")).to_contain_text("not offered")

            for clip_range in (0.1, 0.2):
                api.send_command(run_id, "retune", clip_range=clip_range)
            assert api.get_run(run_id)["journal"] == []
            get_slider_input(page, "bonus").fill("4")
            get_slider_input(page, "bonus").press("Enter")
            page.get_by_role("checkbox", name="uses_bonus").uncheck()
            tune = page.get_by_role("region", name="Tune", exact=True)
            expect(tune).to_contain_text("pending")
            commands.get_by_role("button", name="Step").click()
            api.wait_for_run(run_id, "paused", update + 1)
            expect(tune).not_to_contain_text("pending")
            expect(page.get_by_role("region", name="Retunes")).to_contain_text(f"from {update + 1}")
            (entry,) = api.get_run(run_id)["journal"]
            assert entry["changes"] == {"bonus": 4, "uses_bonus": False}
            assert_accessible(page)
            commands.get_by_role("button", name="Stop").click()
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert output.strip() == "{'clip_range': 0.2, 'bonus': 4.0, 'uses_bonus': False}"
