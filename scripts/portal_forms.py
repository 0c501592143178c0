"""Clicks twice, reloads, and leaves forms open, in the portal of the `postroom dev` of this folder."""

import queue
import threading
from urllib.parse import urlsplit

from browser import Browser, from_arguments
from endpoint import PATIENCE_SECONDS, Endpoint, eventually, postroom
from proxy import Answer, Proxy, Request, forward

ROOM = "forms"


class SlowLine:
    """Lies between the browser and the stack, so that a second click always comes before the first one's answer."""

    def __init__(self, link: str) -> None:
        self.stack_port = urlsplit(link).port or 80
        self.link = link.replace(f":{self.stack_port}/", f":{Proxy(self.answer).server_port}/")
        self.both_clicks: threading.Barrier | None = None
        self.first_click = threading.Event()
        self.answers: queue.Queue[Answer] = queue.Queue()

    def answer(self, request: Request) -> Answer:
        if request.method != "POST" or not self.both_clicks:
            return forward(request, self.stack_port)

        self.first_click.set()
        self.both_clicks.wait(PATIENCE_SECONDS)
        answer = forward(request, self.stack_port)
        self.answers.put(answer)
        return answer

    def double_click(self, browser: Browser, name: str) -> None:
        """It returns when the stack has answered both."""
        browser.control(name).hover()
        self.both_clicks = threading.Barrier(2)
        self.first_click.clear()
        with browser.page.expect_event("load"):
            for count in (1, 2):
                browser.page.mouse.down(click_count=count)
                browser.page.mouse.up(click_count=count)
                assert self.first_click.wait(PATIENCE_SECONDS)
        assert [self.answers.get(timeout=PATIENCE_SECONDS).status for _ in range(2)] == [303, 303]
        self.both_clicks = None


def the_member() -> str:
    (member,) = postroom("members", "list", ROOM)
    return str(member["id"])


def new_link(*options: str) -> str:
    return str(postroom("portal", ROOM, *options)["url"])


def is_idle() -> bool:
    return not any(depth["waiting"] or depth["in_flight"] for depth in postroom("status")["queues"].values())


def click_twice(browser: Browser, shop: Endpoint) -> None:
    line = SlowLine(new_link())
    browser.open(line.link)
    browser.press("Add an endpoint")
    browser.page.get_by_label("URL").fill(shop.url)
    line.double_click(browser, "Add the endpoint")
    first = postroom("members", "secret", ROOM, the_member())["secret"]
    browser.shows("The endpoint is added", first)
    print("ok: a double click adds one endpoint")

    line.double_click(browser, "Rotate the secret")
    browser.page.reload()
    assert first not in browser.text() and browser.text().count("An old secret signs too") == 1, browser.text()
    print("ok: a double click rotates once")

    browser.press(shop.url)
    line.double_click(browser, "Send a test event")
    browser.shows("The test event was delivered")
    browser.page.reload()
    browser.shows("The test event was delivered")
    post = postroom("publish", ROOM, "--type", "invoice.paid", "--data", "1")["id"]
    assert [shop.next().headers["postroom-type"] for _ in range(2)] == ["postroom.test", "invoice.paid"]
    print("ok: a double click and a reload send one test event")

    browser.reload_until("1 delivered")
    browser.press("invoice.paid")
    line.double_click(browser, "Send it again")
    browser.reload_until("Sent again: Answered 204")
    eventually("no job is due", is_idle)
    assert shop.next().headers["webhook-id"] == post and shop.arrivals.empty()
    print("ok: a double click sends an event again once")

    browser.press("Send it again")
    assert shop.next().headers["webhook-id"] == post
    print("ok: a later click sends it once more")


def open_the_edit_form(browser: Browser, shop: Endpoint) -> None:
    browser.open(new_link())
    browser.press(shop.url)
    browser.press("Edit")


def save_a_stale_form(browser: Browser, shop: Endpoint) -> None:
    open_the_edit_form(browser, shop)
    postroom("members", "update", ROOM, the_member(), "--types", "invoice.*")
    browser.page.get_by_label("Rate limit").fill("5")
    browser.press("Save")
    browser.check("stale", "changed after you opened this form", "nothing was saved")
    (member,) = postroom("members", "list", ROOM)
    assert (member["types"], member.get("rate_limit")) == (["invoice.*"], None), member

    browser.page.get_by_label("Rate limit").fill("5")
    browser.press("Save")
    browser.shows("The changes were saved", "invoice.*", "Rate limit: 5 a second")


def open_a_second_link(browser: Browser, shop: Endpoint) -> None:
    open_the_edit_form(browser, shop)
    browser.page.get_by_label("Rate limit").fill("9")
    for options in ([], ["--read-only"]):
        with browser.page.context.new_page() as tab:
            tab.goto(new_link(*options))
            assert "Active" in tab.locator("main").inner_text()
    browser.press("Save")
    browser.shows("The changes were saved", "Rate limit: 9 a second")
    print("ok: a second link leaves an open form as it was")


def use_a_read_only_link(browser: Browser, shop: Endpoint) -> None:
    def controls() -> list[str]:
        return list(browser.page.locator("button, .button").all_inner_texts())

    browser.open(new_link("--read-only"))
    assert controls() == []
    root = browser.page.url
    browser.press("Events")
    assert controls() == ["Show"]
    browser.press("invoice.paid")
    assert controls() == []
    # A URL's path and query may hold a secret.
    with browser.page.expect_navigation():
        browser.page.get_by_role("link", name=f"127.0.0.1:{shop.server_port}").click()
    assert controls() == [] and "key=1" not in browser.page.content()
    browser.check("read-only", "Active", "invoice.paid")

    endpoint = browser.page.url
    for url in (f"{root}/new", f"{endpoint}/edit", f"{endpoint}/secret", f"{endpoint}/delete"):
        response = browser.page.goto(url)
        assert response and response.status == 403 and "whsec_" not in browser.page.content(), url
        browser.shows("This link is read-only")
    print("ok: a read-only link has no controls, and opens no form")


def main() -> None:
    postroom("rooms", "create", ROOM)
    shop = Endpoint()
    with from_arguments() as browser:
        click_twice(browser, shop)
        save_a_stale_form(browser, shop)
        open_a_second_link(browser, shop)
        use_a_read_only_link(browser, shop)


if __name__ == "__main__":
    main()
