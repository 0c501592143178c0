"""Takes a customer through the portal, and a reader through the archive, on the `postroom dev` of this folder."""

import json
import urllib.request

import feedparser
from browser import Browser, from_arguments
from endpoint import Endpoint, eventually, postroom
from standardwebhooks import Webhook

MARKUP = "<img src=//outside.example><script>alert(1)</script>"

AWKWARD_TEXTS = [MARKUP, "]]> &amp; &nbsp; <!-- \"'", "\0 \x0b \x1b[2J \x85 \ufffe \uffff", "\u202e😀\r\n\tå", "x" * 20_000]

EXAMPLE = {"type": "invoice.paid", "data": {"id": 77}}


def publish(event_type: str, data: object) -> None:
    postroom("publish", "acme", "--type", event_type, "--data", json.dumps(data))


def read_the_catalogue(browser: Browser) -> None:
    browser.press("Catalogue")
    browser.check("no-types", "has not described")
    schema = json.dumps({"type": "object", "required": ["data"]})
    paid = ["--description", "An invoice was paid in full.", "--schema", schema, "--example", json.dumps(EXAMPLE)]
    postroom("types", "set", "invoice.paid", *paid)
    postroom("types", "set", "user.created", "--description", MARKUP)
    browser.press("Catalogue")
    browser.check("types", "An invoice was paid in full.", MARKUP)

    browser.press("invoice.paid")
    browser.check("type", json.dumps(EXAMPLE, indent=2), '"required": [')
    browser.press("Your events of this type")
    assert browser.page.locator(".rows a").all_inner_texts() == ["invoice.paid"]


def add_an_endpoint(browser: Browser, shop: Endpoint) -> None:
    page = browser.page
    browser.press("Add an endpoint")
    page.get_by_label("URL").fill("http://shop.example/in")
    page.get_by_label("invoice.paid").check()
    page.get_by_label("Headers").fill("X-Tenant: 7")
    browser.press("Add the endpoint")
    browser.check("mistake", "must be HTTPS")
    assert page.locator(":focus").input_value() == "http://shop.example/in" and page.get_by_label("invoice.paid").is_checked()

    page.get_by_label("URL").fill(shop.url)
    browser.press("Add the endpoint")
    browser.check("secret", "The endpoint is added")
    old = page.locator(".secret").inner_text()
    browser.press("Rotate the secret")
    new = page.locator(".secret").inner_text()
    browser.shows("An old secret signs too, until")
    browser.press(shop.url)
    browser.press("Send a test event")
    browser.check("test", "The test event was delivered", "answered 204")
    test = shop.next()
    assert old != new and test.headers["x-tenant"] == "7"
    assert all(Webhook(secret).verify(test.body, test.headers)["type"] == "postroom.test" for secret in (old, new))

    page.get_by_label("The test event’s type").select_option("invoice.paid")
    browser.press("Send a test event")
    assert json.loads(shop.next().body) == EXAMPLE


def find(browser: Browser, typed: dict[str, str], endpoint: Endpoint | None = None, only_failed: bool = False) -> list[str]:
    """The outcomes that the list of events shows with these filters, newest first."""
    browser.press("Events")
    for label, value in typed.items():
        browser.page.get_by_label(label, exact=True).fill(value)
    if endpoint:
        browser.page.get_by_label("Endpoint", exact=True).select_option(label=endpoint.url)
    browser.page.get_by_label("Only failed ones").set_checked(only_failed)
    browser.press("Show")
    assert browser.page.locator(".mistake").count() == 0, browser.text()
    return list(browser.page.locator(".rows .badge").all_inner_texts())


def filter_the_events(browser: Browser, shop: Endpoint, fine: Endpoint) -> None:
    """Two events came before any endpoint, and the four after them have failed for `shop` alone."""
    eventually("four events have failed", lambda: find(browser, {}, only_failed=True) == ["Partly failed"] * 4)
    assert find(browser, {}, fine) == ["Delivered"] * 4
    assert find(browser, {}, fine, only_failed=True) == []
    assert len(find(browser, {}, shop, only_failed=True)) == 4
    browser.check("failed-events")

    oldest = postroom("posts", "list", "acme")[-1]
    assert find(browser, {"Id": oldest["id"]}) == ["No attempt"]
    time = browser.page.locator(".rows time").inner_text()
    for typed in (time, time.split()[0]):
        assert find(browser, {"Since": typed, "Until": typed})[-1] == "No attempt"
    assert find(browser, {"Id": "unknown"}) == []
    browser.check("no-match", "No event matches")


def mend_an_endpoint(browser: Browser, shop: Endpoint) -> None:
    down, fine = Endpoint(), Endpoint()
    shop.status, shop.body, down.status = 410, MARKUP.encode(), 503
    for endpoint in (down, fine):
        postroom("members", "add", "acme", endpoint.url)
    for number in range(1, 5):
        publish("invoice.paid", {"id": number, "note": MARKUP})
        fine.next()
    browser.press("Endpoints")
    browser.reload_until("Removed")
    browser.reload_until("4 events are waiting")
    browser.check("endpoints", "Active", "It answered 503", "three events in a row")

    browser.press(down.url)
    browser.check("held", "New events wait")
    down.status = 204
    browser.press("Try again now")
    browser.reload_until("Active")

    filter_the_events(browser, shop, fine)
    find(browser, {"Type": "invoice.paid", "Since": "1h"})
    browser.check("events")
    assert browser.page.locator(".rows a").all_inner_texts() == ["invoice.paid"] * 5
    with browser.page.expect_navigation():
        browser.page.locator(".rows a").nth(3).click()
    browser.check("event", "Answered 410", "Answered 204")
    assert browser.text().count(MARKUP) == 2
    browser.page.locator(".card", has_text=fine.url).get_by_role("button").click()
    assert json.loads(fine.next().body)["data"]["id"] == 1

    browser.press(shop.url)
    browser.reload_until("4 failed", "It has missed 4 events")
    browser.check("removed", "Then restore it", "0 delivered")
    shop.status, shop.body = 204, b""
    shop.arrivals.queue.clear()
    browser.press("Restore")
    assert sorted(json.loads(shop.next().body)["data"]["id"] for _ in range(4)) == [1, 2, 3, 4]
    browser.reload_until("4 delivered", "Active")
    browser.check("restored", "0 failed")
    assert "missed" not in browser.text()
    browser.press("Pause")
    browser.page.get_by_label("Everything since").fill("1h")
    browser.press("Send them again")
    browser.check("paused", "5 events are waiting")
    browser.press("Edit")
    browser.check("edit", "Remove x-tenant")
    browser.press("Save")


def send_what_was_missed(browser: Browser) -> None:
    postroom("rooms", "create", "missed")
    shop = Endpoint()
    postroom("members", "add", "missed", shop.url)

    def order(number: int) -> None:
        postroom("publish", "missed", "--type", "order.placed", "--data", str(number))

    order(0)
    shop.next()
    browser.open(postroom("portal", "missed")["url"])
    browser.press(shop.url)
    browser.reload_until("1 delivered")
    shop.status = 410
    for number in (1, 2, 3):
        order(number)
    browser.reload_until("Removed")
    order(4)
    browser.reload_until("It has missed 4 events")
    browser.press("Events")
    browser.press("order.placed")
    browser.check("missed-event", "Missed", "The endpoint had been removed, so it was not sent")
    browser.press(shop.url)

    shop.status = 204
    browser.page.get_by_label("Also send the events that it missed").uncheck()
    browser.press("Restore")
    browser.reload_until("4 failed", "It has missed 4 events")
    browser.check("missed", "Active", "1 delivered")
    bars = {tone: browser.page.locator(f".chart rect.{tone}").bounding_box() for tone in ("good", "bad")}
    assert bars["good"] and bars["bad"] and 3 < bars["bad"]["height"] / bars["good"]["height"] < 5, bars

    shop.arrivals.queue.clear()
    browser.press("Send what it missed: 4 events")
    browser.reload_until("5 delivered", "Active")
    assert sorted(json.loads(shop.next().body)["data"] for _ in range(4)) == [1, 2, 3, 4] and shop.arrivals.empty()
    assert "missed" not in browser.text() and "It is queued" not in browser.text(), browser.text()


def try_another_sites_form(browser: Browser) -> None:
    """One of the two is even the same site, so the browser sends the cookie along."""
    here, other = browser.page.url.split("?")[0], Endpoint()
    other.body = f'<form method="post" action="{here}/delete"><button>Win a prize</button></form>'.encode()
    for host in ("localhost", "127.0.0.1"):
        browser.page.goto(f"http://{host}:{other.server_port}")
        browser.press("Win a prize")
        assert len(postroom("members", "list", "acme")) == 3
    browser.page.goto(here)


def check_portal(browser: Browser) -> None:
    postroom("rooms", "create", "acme", "--name", "Acme Ltd")
    link, service = postroom("portal", "acme"), Endpoint()
    service.body = f'<a href="{link["url"]}">Your webhooks</a>'.encode()
    browser.page.goto(service.url)
    browser.press("Your webhooks")
    assert link["url"].split("key=")[1] not in browser.page.url
    browser.check("no-endpoints", "There are no endpoints yet")
    browser.press("Events")
    browser.check("no-events", "There are no events yet")
    for event_type in ("invoice.paid", "user.created"):
        publish(event_type, {"id": 0})
    browser.press("Endpoints")
    browser.press("Add an endpoint")
    browser.reload_until("user.created")
    browser.press("Cancel")
    read_the_catalogue(browser)
    browser.press("Endpoints")

    shop = Endpoint()
    add_an_endpoint(browser, shop)
    mend_an_endpoint(browser, shop)
    try_another_sites_form(browser)
    browser.press("Delete")
    browser.check("delete", "cannot be undone")
    browser.press("Delete it for good")
    assert shop.url not in browser.text()
    postroom("tokens", "revoke", link["token_id"])
    browser.page.reload()
    browser.check("closed", "This link no longer works")


def check_archive(browser: Browser) -> None:
    room = postroom("rooms", "update", "feedback", "--name", "<Ideas> & more", "--about", "\x01What should we build?")["url"]
    assert not feedparser.parse(f"{room}/feed.atom").bozo
    texts = AWKWARD_TEXTS + [f"Idea {number}" for number in range(50)]
    headers = {"Authorization": f"Bearer {postroom('tokens', 'create', '--scope', 'publish')['token']}"}
    for text in texts:
        body = json.dumps({"type": "posta.text", "data": {"text": text}}).encode()
        urllib.request.urlopen(urllib.request.Request(room, body, headers)).close()

    latest = feedparser.parse(f"{room}/feed.atom")
    older = feedparser.parse(next(link.href for link in latest.feed.links if link.rel == "next"))
    assert not latest.bozo and not older.bozo and (older.version, older.feed.title) == ("atom10", "<Ideas> & more")
    read = [entry.content[0].value for entry in latest.entries + older.entries][::-1]
    assert read[:2] + read[5:] == texts[:2] + texts[5:] and len(read) == len(texts), read
    print("ok: feedparser accepts the feed")

    browser.page.goto(room)
    browser.check("room", "Idea 49")
    browser.press("Older texts")
    browser.check("older", MARKUP, "cut short")
    browser.press("Read all of it.")
    eventually("a permanent link shows the whole text", lambda: AWKWARD_TEXTS[-1] in browser.text())
    permalink = browser.page.url
    browser.page.goto(room.removesuffix("feedback"))
    browser.check("no-room", "No public room here")
    for screen, url in [("no-text", f"{room}/texts/{'0' * 32}"), ("cut-link", permalink[:-1])]:
        browser.page.goto(url)
        browser.check(screen, "Go to the room")
        browser.press("Go to the room")
        browser.shows("Idea 49")


if __name__ == "__main__":
    with from_arguments() as opened:
        check_portal(opened)
        send_what_was_missed(opened)
        check_archive(opened)
