"""Uses the portal over HTTPS, in a frame of another site, in a browser that blocks third-party cookies.

The stack has a public URL, so it would call its endpoints for real. Nothing is published to it, and no test is sent.
"""

import base64
import hashlib
import ssl
import subprocess

from browser import SITES, Browser, from_arguments
from dev_stack import DevStack, dev_stack
from proxy import Answer, Proxy, Request, forward, html, page_with_frame

COLOUR, COLOUR_IN_CSS = "#0a66c2", "rgb(10, 102, 194)"


def make_certificate() -> tuple[ssl.SSLContext, str]:
    """Also returns the flag with which Chromium trusts this one key."""

    def openssl(command: str) -> bytes:
        return subprocess.run(["openssl", *command.split()], capture_output=True, check=True).stdout

    names = ",".join(f"DNS:{site}" for site in SITES)
    openssl(f"req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName={names}")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    digest = hashlib.sha256(openssl("pkey -in key.pem -pubout -outform der")).digest()
    return tls, f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"


class Sites:
    """The portal's site, and two that frame whatever URL follows `/frame?`."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        port = Proxy(self.answer, tls).server_port
        self.portal, self.service, self.stranger = (f"https://{site}:{port}" for site in SITES)
        self.stack_port = 0

    def answer(self, request: Request) -> Answer:
        if request.path.startswith("/frame?"):
            return page_with_frame(request.path.removeprefix("/frame?"))
        if request.path == "/cookie":
            cookie = ("Set-Cookie", "probe=1; Secure; SameSite=None")
            return html(f"<main>Cookie: {request.headers.get('cookie', 'none')}</main>", cookie)
        if f"https://{request.headers['host']}" == self.portal:
            return forward(request, self.stack_port)
        return html("<main>The service’s own page</main>")


def check_cookies_are_blocked(browser: Browser, sites: Sites) -> None:
    for _ in range(2):
        browser.open(f"{sites.portal}/cookie")
    browser.shows("Cookie: probe=1")
    browser.open_frame_in(f"{sites.service}/frame?{sites.portal}/cookie")
    browser.shows("Cookie: none")
    browser.page.context.clear_cookies()
    print("ok: the browser blocks third-party cookies")


def check_refused(browser: Browser, site: str, url: str) -> None:
    with browser.page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        browser.open_frame_in(f"{site}/frame?{url}")
    assert browser.view.url.startswith("chrome-error:"), browser.view.url
    browser.complaints = [complaint for complaint in browser.complaints if "frame-ancestors" not in complaint]
    print(f"ok: {site} may not frame it")


def use_it_in_a_frame(browser: Browser, stack: DevStack, sites: Sites, link: str) -> None:
    outer = f"{sites.service}/frame?{link}"
    browser.open_frame_in(outer)
    browser.check("framed", "There are no endpoints yet")
    assert "Billing Co Webhooks" in (browser.view.locator("header").text_content() or "")
    browser.page.emulate_media(color_scheme="light")
    assert browser.control("Add an endpoint").evaluate("it => getComputedStyle(it).backgroundColor") == COLOUR_IN_CSS

    browser.press("Events")
    browser.press("Show")
    browser.shows("There are no events yet")
    browser.press("Endpoints")
    browser.press("Add an endpoint")
    browser.view.get_by_label("URL").fill("https://shop.example/in")
    browser.press("Add the endpoint")
    (member,) = stack.run("members", "list", "acme")
    browser.shows("The endpoint is added", stack.run("members", "secret", "acme", member["id"])["secret"])
    browser.press("https://shop.example/in")
    browser.press("Pause")
    browser.shows("The endpoint is paused")
    assert [row["state"] for row in stack.run("members", "list", "acme")] == ["paused"]
    assert browser.page.url == outer and browser.page.context.cookies() == []
    print("ok: its links and forms work in the frame, with no cookie")


def follow_the_link_back(browser: Browser, sites: Sites) -> None:
    with browser.page.expect_navigation():
        browser.control("Back to Billing Co").press("Enter")
    assert browser.page.url == f"{sites.service}/settings"
    print("ok: the link back leaves the frame")


def use_it_in_a_window(browser: Browser, link: str) -> None:
    browser.open(link)
    browser.shows("https://shop.example/in")
    (cookie,) = browser.page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"] and cookie["value"] not in browser.page.url, cookie
    print("ok: in a window of its own, the key moves into a secure cookie")


def run(browser: Browser, stack: DevStack, sites: Sites) -> None:
    stack.run("rooms", "create", "acme", "--name", "Acme Ltd")
    link = stack.run("portal", "acme")
    check_cookies_are_blocked(browser, sites)
    check_refused(browser, sites.service, link["url"])

    look = ["--name", "Billing Co", "--colour", COLOUR, "--back-url", f"{sites.service}/settings"]
    stack.run("portal-settings", *look, "--frame-origins", sites.service)
    use_it_in_a_frame(browser, stack, sites, link["url"])
    inner_page = browser.view.url
    follow_the_link_back(browser, sites)
    for url in (link["url"], inner_page):
        check_refused(browser, sites.stranger, url)
    use_it_in_a_window(browser, link["url"])

    browser.open_frame_in(f"{sites.service}/frame?{link['url']}")
    stack.run("tokens", "revoke", link["token_id"])
    browser.press("Events")
    browser.check("framed-closed", "This link no longer works", "Back to Billing Co")


def main() -> None:
    tls, trust = make_certificate()
    sites = Sites(tls)
    flags = [trust, "--test-third-party-cookie-phaseout"]
    with dev_stack("public", "--public-url", sites.portal) as stack, from_arguments(*flags) as browser:
        sites.stack_port = stack.port
        run(browser, stack, sites)


if __name__ == "__main__":
    main()
