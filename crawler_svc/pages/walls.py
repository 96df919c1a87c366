"""Tells a login wall or a captcha from a page that merely has nothing for us."""

import re
from urllib.parse import urlsplit

from crawler_svc.pages.page import Page, picks

LOGIN, CAPTCHA = "a login wall", "a captcha"
_SHORT_PAGE = 600  # characters of text

_URLS = {
    CAPTCHA: re.compile(r"^(captcha|verify)\.[^/]+\.|/(\w*captcha|punish|risk_handler|challenge)(\.\w+)?(/|$)", re.I),
    LOGIN: re.compile(r"^(passport|p?login|signin)\.[^/]+\.|/(log-?[io]n|sign[-_]?in|passport)(\.\w+)?/?$", re.I),
}
_WORDS = {
    CAPTCHA: re.compile(
        r"captcha|robot check|not a robot|you are (a )?human|just a moment|characters you see|验证码|安全验证|人机验证",
        re.I,
    ),
    LOGIN: re.compile(r"\b(log|sign)[ -]?in\b|anmeld|connexion|iniciar sesi|登录|登陆|登入|ログイン", re.I),
}
_CONTROLS = {
    CAPTCHA: "[class*=captcha i], [id*=captcha i], [src*=captcha i]:not(script), [action*=captcha i], #nc_1_wrapper",
    LOGIN: "input[type=password i]",
}


def wall_at(url: str) -> str:
    """What a URL is by its name, or nothing."""
    parts = urlsplit(url)
    return next((wall for wall, pattern in _URLS.items() if pattern.search(f"{parts.hostname}{parts.path}")), "")


def wall_in(page: Page) -> str:
    """For a page that lacks what was sought. Many ordinary pages have a login box, and a captcha under a form."""
    body = Page(page.html)
    body.tree.strip_tags(["script", "style", "header", "nav", "footer", "a"], recursive=True)
    headings = " ".join(picks(body.root, "title, h1"))
    controls = {wall for wall, selector in _CONTROLS.items() if body.root.css_first(selector)}
    body.tree.strip_tags(["form", "title"], recursive=True)
    text = " ".join(body.root.text(separator=" ").split())
    short = len(text) < _SHORT_PAGE
    for wall in (LOGIN, CAPTCHA):
        if _WORDS[wall].search(headings) and (short or wall in controls):
            return wall
        if wall in controls and short and (len(text) < 3 or _WORDS[wall].search(text) or wall == CAPTCHA):
            return wall
    return ""
