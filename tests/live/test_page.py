import shutil

from playwright.sync_api import expect, sync_playwright

from tests.live.servers import Server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def test_the_page(model, needs, tmp_path):
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with Server(model) as server, sync_playwright() as playwright:
        page, requested = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(server.url)
        page.get_by_label("User id").fill("u1")
        page.get_by_text("Look up", exact=True).click()
        rows = page.locator("#recommendations > li")
        expect(rows).to_have_count(10)
        expect(rows.first.locator(".reasons li")).to_have_count(3)

        best = rows.first.locator(".id").inner_text()
        rows.first.get_by_role("button", name="Like").click()
        expect(page.locator("#message")).to_contain_text("Recorded")
        assert best not in rows.locator(".id").all_inner_texts()

        page.get_by_label("item (id)").fill("new-1")
        page.get_by_label("title (text)").fill(MARKUP)
        page.get_by_role("button", name="Add").click()
        expect(page.locator("#message")).to_contain_text("Added new-1. It scores")
        page.request.post(f"{server.url}/v1/events", data={"events": [{"user": "u1", "item": "new-1", "label": 1}]})
        page.get_by_text("Look up", exact=True).click()
        expect(page.locator("#history")).to_contain_text(MARKUP)
        page.screenshot(path=tmp_path / "page.png", full_page=True)
        assert page.evaluate("window.ran") is None
        assert all(url.startswith(server.url) for url in requested)
