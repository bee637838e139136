import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import Route, expect, sync_playwright

import dayzero as dz
from tests.live.browsers import PREFIX, QUIET, console_of

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
KEY = "a-key-of-enough-letters"
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(needs):
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def actions(feed, tmp_path_factory):
    path = tmp_path_factory.mktemp("console") / "actions.dz"
    dz.fit(feed.past.filter(label=1).drop("label"), items=feed.items, likes_only=True).save(path)
    with console_of(path) as service:
        yield service


@pytest.fixture(scope="module")
def ratings(feed, tmp_path_factory):
    path = tmp_path_factory.mktemp("console") / "ratings.dz"
    half_stars = (pl.col("label") * 5 + pl.int_range(pl.len()) % 5 + 1) / 2
    rated = feed.past.select("user", "item", "time", rating=half_stars)
    dz.fit(rated, items=feed.items, model="bias").save(path)
    with console_of(path) as service:
        yield service


@pytest.fixture
def page(browser):
    """No test may run a user's text, raise in a script, or ask for anything outside the server's prefix."""
    opened = browser.new_page()
    opened.set_default_timeout(PATIENCE_MS)
    errors = []
    urls = []
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("request", lambda request: urls.append(request.url))
    yield opened
    assert opened.evaluate("window.ran") is None
    opened.close()
    assert not errors
    assert all(re.match(rf"http://127\.0\.0\.1:\d+{PREFIX}/", url) for url in urls)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def recommended(page):
    return card(page, "Recommended").locator("ol > li")


def settle(page):
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def open_for_saving(page, service, user):
    page.goto(f"{service.url}#user?id={user}")
    page.get_by_label("Save my clicks").check()
    expect(button(page, "Try a like")).to_have_count(0)
    settle(page)


def position(service):
    return service.current.status().position


def test_exploring_needs_no_ids_and_writes_nothing(page, actions):
    before = position(actions)
    page.goto(f"{actions.url}#users")
    page.get_by_label("Search by id").fill("U1")
    expect(page.get_by_role("link", name="u39")).to_have_count(0)
    page.get_by_role("link", name="u1", exact=True).click()
    page.reload()
    rows = recommended(page)
    expect(rows).to_have_count(10)
    expect(card(page, "Recommended for u1")).to_contain_text("Chance of being next")
    assert len(set(rows.locator(".score").all_inner_texts())) > 1
    expect(rows.first.locator(".reasons")).to_contain_text("For: ")

    best = rows.first.locator(".id").inner_text()
    button(rows.first, "Try a like").click()
    expect(page.get_by_text("As if u1 had also liked")).to_be_visible()
    expect(rows.get_by_text(best, exact=True)).to_have_count(0)
    rows.first.get_by_role("link").click()
    expect(card(page, "Related items").locator("ol > li")).to_have_count(10)
    button(page, "Find the audience").click()
    expect(card(page, "Who should hear").locator("ol > li")).to_have_count(10)

    page.goto(f"{actions.url}#user?id=typo")
    expect(page.get_by_text("No user has this id")).to_be_visible()
    assert position(actions) == before


def test_every_surface_can_be_tried(page, actions, feed):
    before = position(actions)
    rows = card(page, "Results").locator("ol > li")
    page.goto(f"{actions.url}#try")
    expect(rows).to_have_count(10)
    author = feed.items["author"].mode()[0]
    page.get_by_text("Rules", exact=True).click()
    page.get_by_label("Only where").fill(f'{{"author": "{author}"}}')
    page.get_by_label("At most, per value").fill('{"author": 2}')
    button(page, "Run").click()
    expect(rows).to_have_count(2)
    page.reload()
    expect(rows).to_have_count(2)
    page.get_by_label("Only where").fill('{"writer": "x"}')
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("writer")

    audience = len(actions.current.audience("a1"))
    surfaces = [("Related items", "a1, a2", 10), ("Order candidates", "a1, a2", 2), ("Audience", "a1", audience)]
    for title, ids, results in surfaces:
        page.get_by_role("link", name=title).click()
        card(page, title).locator("[required]").fill(ids)
        button(page, "Run").click()
        expect(rows).to_have_count(results)
    assert position(actions) == before


def test_adding_an_item_warns_of_an_id_in_use_and_keeps_text_as_text(page, actions):
    page.goto(f"{actions.url}#items")
    page.get_by_label("Item id").fill("a1")
    page.get_by_label("title", exact=True).fill(MARKUP)
    button(page, "Add").click()
    expect(page.get_by_text("This id is in use")).to_be_visible()
    assert actions.current.titles(["a1"]) != [MARKUP]
    button(page, "Replace it").click()
    expect(page.locator("h1")).to_have_text(MARKUP)

    odd_id = "new/1?x=#<b>&%"
    page.get_by_role("link", name="Items", exact=True).click()
    page.get_by_label("Item id").fill(odd_id)
    button(page, "Add").click()
    expect(page.locator("h1")).to_have_text(odd_id)
    page.get_by_label("User", exact=True).fill("u2")
    button(page, "Score it").click()
    expect(card(page, "Score for a user").locator(".score")).to_contain_text("%")


def test_a_double_click_saves_one_event_even_if_the_list_has_moved(page, actions):
    open_for_saving(page, actions, "u3")
    before = position(actions)
    like = button(recommended(page).first, "Like")
    like.dblclick()
    expect(page.locator("#message")).to_contain_text("Saved “Like” by u3")
    expect(like).to_be_enabled()
    settle(page)
    like.dispatch_event("click", {"detail": 2})
    expect(like).to_be_enabled()
    assert position(actions) == before + 1


def test_skip_sinks_an_item_and_the_overview_shows_live_results(page, actions):
    open_for_saving(page, actions, "u7")
    first = recommended(page).first
    item = first.locator(".id").inner_text()
    score = actions.current.rank("u7", [item])["score"][0]
    button(first, "Skip").click()
    expect(page.locator("#message")).to_contain_text("Saved “Skip”")
    assert actions.current.rank("u7", [item])["score"][0] < 0.9 * score

    shown = {"user": "u8", "show": True, "experiment": MARKUP}
    (best, *_) = page.request.post(f"{actions.url}v1/recommend", data=shown).json()["results"]
    page.request.post(f"{actions.url}v1/events", data={"events": [{"user": "u8", "item": best["item"]}]})
    page.get_by_role("link", name="Overview").click()
    expect(card(page, "Health")).to_contain_text("Events are being saved")
    expect(card(page, "Live results")).to_contain_text(f"Experiment {MARKUP}")
    expect(card(page, "Live results")).to_contain_text("Click-through10.0%")
    expect(card(page, "Live accuracy")).to_contain_text("Popularity's hit rate")


def test_a_slow_or_failed_reply_never_shows_one_users_list_as_anothers(page, actions):
    held = []
    replies = iter([held.append, lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>")])
    page.route("**/v1/recommend", lambda route: next(replies, Route.continue_)(route))
    with page.expect_request("**/v1/recommend"):
        page.goto(f"{actions.url}#user?id=u4")
    page.goto(f"{actions.url}#user?id=u5")
    expect(card(page, "Recommended for u5")).to_contain_text("status 502")
    with page.expect_request_finished(lambda request: request.url.endswith("recommend")):
        held[0].continue_()
    expect(recommended(page)).to_have_count(0)

    button(page, "Try again").click()
    expect(recommended(page).locator(".id")).to_have_text(actions.current.recommend("u5")["item"].to_list())


def test_a_save_counts_once_when_its_reply_or_the_refresh_is_lost(page, actions):
    def lose_reply(route):
        route.fetch()
        route.abort()

    open_for_saving(page, actions, "u6")
    before = position(actions)
    replies = iter([lose_reply])
    page.route("**/v1/events", lambda route: next(replies, Route.continue_)(route))
    button(recommended(page).first, "Like").click()
    expect(page.locator("#message")).to_contain_text("may not have been saved")
    page.route("**/v1/recommend", lambda route: route.abort())
    button(recommended(page).first, "Like").click()
    expect(card(page, "Recommended")).to_contain_text("Could not load this")
    expect(page.locator("#message")).to_contain_text("Saved")
    assert position(actions) == before + 1


def test_any_item_can_be_rated_and_the_history_says_how_much_is_left(page, ratings, feed):
    user = feed.past["user"].mode()[0]
    open_for_saving(page, ratings, user)
    page.get_by_label("Item", exact=True).fill("a7")
    button(page, "Score it").click()
    button(card(page, "Any item"), "★ 4.5").click()
    history = card(page, "History")
    expect(history.locator("li").first).to_contain_text(re.compile(r"a7Rated 4\.5 · .*20\d\d"))
    total = len(ratings.current.history(user))
    button(history, f"Show more ({total - 20} of {total} left)").click()
    expect(history.locator("li")).to_have_count(40)


@pytest.mark.parametrize("width", [390, 820])
def test_narrow_windows(page, ratings, width):
    page.set_viewport_size({"width": width, "height": 700})
    open_for_saving(page, ratings, "u2")
    button(recommended(page).last, "★ 5").click()
    expect(page.locator("#message")).to_contain_text("Saved")
    expect(page.locator("#message")).to_be_in_viewport(ratio=1)
    settle(page)
    assert recommended(page).first.locator(".row > span").first.bounding_box()["width"] > 190
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_key_is_asked_for_once_and_the_reference_needs_no_other_host(page, model):
    with console_of(model, KEY) as service:
        page.goto(f"{service.url}#user?id=u1")
        expect(page.get_by_role("dialog")).to_contain_text("DAYZERO_API_KEY")
        page.keyboard.press("Escape")
        page.get_by_label("API key").fill("wrong, and nöt ascii ✓")
        button(page, "Continue").click()
        expect(page.get_by_text("That key was refused")).to_be_visible()
        page.get_by_label("API key").fill(KEY)
        button(page, "Continue").click()
        expect(card(page, "Recommended for u1")).to_contain_text("Chance of a like")

        page.get_by_role("link", name="API").click()
        route = page.locator("details", has_text="POST /v1/recommend")
        route.locator("summary").click()
        expect(route.locator("li", has_text="filter.max_age")).to_be_visible()
        expect(route).to_contain_text("at most 1,000")
