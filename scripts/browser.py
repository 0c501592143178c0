"""A Chromium with scripts turned off, and the checks that every screen must pass."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from playwright.sync_api import Locator, Playwright, ViewportSize, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# Three sites for the checks over HTTPS.
SITES = ["hooks.example", "service.example", "stranger.example"]

# No name but our own resolves, whatever a page or the browser itself asks for.
RULES = [*(f"MAP {site} 127.0.0.1" for site in SITES), "MAP * ~NOTFOUND", "EXCLUDE localhost", "EXCLUDE 127.0.0.1"]
ONLY_LOOPBACK = ["--no-proxy-server", f"--host-resolver-rules={', '.join(RULES)}"]

LOOKS: dict[str, tuple[Literal["light", "dark"], ViewportSize]] = {
    "desktop": ("light", {"width": 960, "height": 720}),
    "phone": ("dark", {"width": 360, "height": 720}),
}


class Browser:
    def __init__(self, playwright: Playwright, chromium: str, axe: Path, screens: Path, flags: list[str]) -> None:
        self.axe, self.screens = axe.read_text(), screens
        self.chromium = playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, *ONLY_LOOPBACK, *flags])
        self.page = self.chromium.new_context(java_script_enabled=False).new_page()
        # What is read and pressed: the page itself, or a frame in it.
        self.view = self.page.main_frame
        self.complaints: list[str] = []
        self.page.on("request", lambda request: self.note_request(request.url))
        self.page.on("console", lambda message: self.note_message(message.text))
        # axe-core is a script, so it looks at a copy of each screen.
        self.copy = self.chromium.new_context().new_page()

    def note_request(self, url: str) -> None:
        if urlsplit(url).hostname not in ("localhost", "127.0.0.1", *SITES):
            self.complaints.append(f"a request went to {url}")

    def note_message(self, text: str) -> None:
        if "Content Security Policy" in text:
            self.complaints.append(text)

    def open(self, url: str) -> None:
        self.page.goto(url)
        self.view = self.page.main_frame

    def open_frame_in(self, url: str) -> None:
        self.page.goto(url)
        (self.view,) = self.page.main_frame.child_frames

    def control(self, name: str) -> Locator:
        button = self.view.get_by_role("button", name=name, exact=True)
        return button.or_(self.view.get_by_role("link", name=name, exact=True)).first

    def press(self, name: str) -> None:
        """With the keyboard alone."""
        with self.view.expect_navigation():
            self.control(name).press("Enter")

    def text(self) -> str:
        return str(self.view.locator("main").inner_text())

    def shows(self, *parts: str) -> None:
        text = self.text()
        assert all(part in text for part in parts), f"not all of {parts} are in {text}"

    def reload_until(self, *parts: str) -> None:
        for _ in range(300):
            text = self.text()
            if all(part in text for part in parts):
                return
            self.page.wait_for_timeout(200)
            self.page.reload()
        raise AssertionError(f"{parts} never showed in {self.text()}")

    def check(self, screen: str, *parts: str) -> None:
        """It shows these parts, fits a phone, and breaks no rule of axe-core's in either look."""
        self.shows(*parts)
        assert self.view.locator("script, img, iframe").count() == 0, screen
        self.copy.set_content(self.view.content())
        self.copy.evaluate(self.axe)
        for look, (colours, size) in LOOKS.items():
            for page in (self.page, self.copy):
                page.emulate_media(color_scheme=colours)
                page.set_viewport_size(size)
            self.page.screenshot(path=self.screens / f"{screen}-{look}.png", full_page=True)
            assert self.copy.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{screen} is too wide"
            violations: list[dict[str, Any]] = self.copy.evaluate("axe.run().then(result => result.violations)")
            self.complaints += [f"{screen}, {look}: {rule['id']} at {rule['nodes'][0]['html']}" for rule in violations]
        assert not self.complaints, self.complaints
        print(f"ok: {screen}")


@contextmanager
def from_arguments(*flags: str) -> Iterator[Browser]:
    """The program's arguments are Chromium, axe-core's script, and a folder for screenshots."""
    chromium, axe, screens = sys.argv[1:]
    with sync_playwright() as playwright:
        yield Browser(playwright, chromium, Path(axe), Path(screens), list(flags))
