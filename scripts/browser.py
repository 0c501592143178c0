"""A Chromium with scripts turned off, and the checks that every screen must pass."""

from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from playwright.sync_api import Playwright, ViewportSize

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# No name but our own resolves, whatever a page or the browser itself asks for.
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"

LOOKS: dict[str, tuple[Literal["light", "dark"], ViewportSize]] = {
    "desktop": ("light", {"width": 960, "height": 720}),
    "phone": ("dark", {"width": 360, "height": 720}),
}


class Browser:
    def __init__(self, playwright: Playwright, chromium: str, axe: Path, screens: Path) -> None:
        self.axe, self.screens = axe.read_text(), screens
        self.chromium = playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, ONLY_LOOPBACK])
        self.page = self.chromium.new_context(java_script_enabled=False).new_page()
        self.complaints: list[str] = []
        self.page.on("request", lambda request: self.note_request(request.url))
        self.page.on("console", lambda message: self.note_message(message.text))
        # axe-core is a script, so it looks at a copy of each screen.
        self.copy = self.chromium.new_context().new_page()

    def note_request(self, url: str) -> None:
        if urlsplit(url).hostname not in ("localhost", "127.0.0.1"):
            self.complaints.append(f"a request went to {url}")

    def note_message(self, text: str) -> None:
        if "Content Security Policy" in text:
            self.complaints.append(text)

    def press(self, name: str) -> None:
        """With the keyboard alone."""
        page = self.page
        control = page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True))
        with page.expect_navigation():
            control.first.press("Enter")

    def text(self) -> str:
        return str(self.page.locator("main").inner_text())

    def reload_until(self, part: str) -> None:
        for _ in range(300):
            if part in self.text():
                return
            self.page.wait_for_timeout(200)
            self.page.reload()
        raise AssertionError(f"{part!r} never showed in {self.text()}")

    def check(self, screen: str, *parts: str) -> None:
        """It shows these parts, fits a phone, and breaks no rule of axe-core's in either look."""
        text = self.text()
        assert all(part in text for part in parts), f"{screen}: not all of {parts} are in {text}"
        assert self.page.locator("script, img, iframe").count() == 0, screen
        self.copy.set_content(self.page.content())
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
