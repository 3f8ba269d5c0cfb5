"""The real hosts' logs on the page."""

import pytest
from playwright.sync_api import expect

from tests.slow.hosts.model import Say
from tests.slow.hosts.parts import casting, settle, shell
from tests.support.browser import MARKUP, serve

pytestmark = pytest.mark.host


def test_both_hosts_logs_read_alike(project, stage, page):
    project.start("""
        nodes:
          build: {host: claude, edges: {done: polish}}
          polish: {host: codex, edges: {done: complete}}
    """)

    def agent(host, id, brief):
        yield shell(host, "echo 2 failed; exit 3")._replace(remark=f"Testing. {MARKUP}")
        yield from settle(host, id, brief)
        yield Say("Finished.")

    assert stage.run(casting(None, agent), "os-sdlc", "run", "--allow-all").status == 0
    serve(project).open(page, "/implementations/1")
    expect(page.locator(".step-entry")).to_contain_text(["claude", "codex"])
    expect(page.locator(".said-entry")).to_have_text([f"Testing. {MARKUP}", "Finished."] * 2)
    expect(page.locator(".result-entry.went-wrong")).to_have_text(["2 failed exit 3"] * 2)
    expect(page.locator(".command-entry")).to_contain_text(["echo 2 failed", "subagent-stop"] * 2)
