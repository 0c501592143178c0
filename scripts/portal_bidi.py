"""Measures where the portal draws JSON that holds Hebrew or U+202E, on the `postroom dev` of this folder."""

import json
from itertools import pairwise

from browser import Browser, from_arguments
from endpoint import Endpoint, postroom
from playwright.sync_api import Locator

DATA = {"שם": "ערך", "מספר": 56, "note": "a\u202eb 1234", "total": 7890}

# These must be drawn in this order, each to the right of the one before or on a later line.
PARTS = ["שם", "ערך", "מספר", *"56", "note", *"1234", "total", *"7890"]

# The middle of each part, which is looked for after the one before.
POSITIONS = """(element, parts) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let node = walker.nextNode(), from = 0;
  return parts.map(part => {
    const find = () => node.data.indexOf(part, from);
    while (find() < 0) [node, from] = [walker.nextNode(), 0];
    const range = new Range();
    range.setStart(node, find());
    range.setEnd(node, from = find() + part.length);
    const box = range.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2];
  });
}"""

HALF_A_LINE = 8


def is_in_order(block: Locator) -> bool:
    positions: list[tuple[float, float]] = block.evaluate(POSITIONS, PARTS)
    return all(x < next_x if abs(next_y - y) < HALF_A_LINE else y < next_y for (x, y), (next_x, next_y) in pairwise(positions))


def run(browser: Browser) -> None:
    data = json.dumps(DATA, ensure_ascii=False)
    browser.page.set_content(f"<pre>{data}</pre>")
    assert not is_in_order(browser.page.locator("pre")), "the measure must notice the disorder of plain text"

    shop = Endpoint()
    shop.status, shop.body = 400, data.encode()
    postroom("rooms", "create", "bidi")
    postroom("members", "add", "bidi", shop.url)
    postroom("publish", "bidi", "--type", "note.added", "--data", data)
    browser.open(postroom("portal", "bidi")["url"])
    browser.press("Events")
    browser.press("note.added")
    browser.reload_until("Answered 400")
    assert is_in_order(browser.page.locator(".body")), "the event’s body"
    assert is_in_order(browser.page.locator(".attempts pre").first), "the endpoint’s answer"
    browser.check("bidi")

    browser.press(shop.url)
    browser.press("Send a test event")
    assert is_in_order(browser.page.locator(".banner pre")), "the answer to a test"
    print("ok: digits, keys and values keep their order")


if __name__ == "__main__":
    with from_arguments() as opened:
        run(opened)
