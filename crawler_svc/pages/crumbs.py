"""Turns a trail into a category path, by dropping the crumbs for the home page, the brand and the product."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from urllib.parse import unquote, urlsplit

from crawler_svc.pages.page import Page, text_of
from crawler_svc.pages.trails import MAX_CRUMBS, Crumb, Trail

MAX_NAME_CHARACTERS = 200

_HAN = "\u3040-\u30ff\u3400-\u9fff"
_EDGES = " >›»→＞❯<‹«←/|\\:：·•\u200b\u200e\u200f\ufeff"
_ICONS = re.compile("[\ue000-\uf8ff]")
_FRONT_PATH = re.compile(r"(/[a-z]{2}([-_/][a-z]{2})?)?(/(index|default|home|main)(\.\w+)?)?/?", re.IGNORECASE)
_BRAND_URL = re.compile(r"[/?&](brands?|marken?|marques?|marcas?|manufacturers?|hersteller|pinpai)(_?id)?[/=]", re.I)
_PRODUCT_URL = re.compile(r"[?&](products?_id|id_product|goods_id)=\d")
_HOME_GOODS_URL = re.compile(r"/(b|c|cp|browse|collections|(product-)?category|categories)/home\b", re.IGNORECASE)
_BRAND_LABELS = "brand|manufacturer|marke|hersteller|marque|marca|merk|marka|producent|značka|бренд|производитель|品牌"


def plain(text: str) -> str:
    """Without case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


_WORDS = tomllib.loads(Path(__file__).with_name("crumb_words.toml").read_text(encoding="utf-8"))
_ROOTS, _FILLERS, _BRAND_LISTS = (set(map(plain, _WORDS[key])) for key in ("roots", "fillers", "brand_lists"))
_OPENINGS = tuple(_WORDS["openings"])


@dataclass(frozen=True)
class Subject:
    """What a page is about, and where it stands."""

    page: Page
    urls: list[str]
    titles: list[str]
    site_names: list[str]
    brand: str
    sku: str


def category_name(text: str) -> str:
    """A name fit to be a level. Shops space Chinese names out to line them up."""
    name = " ".join(_ICONS.sub("", text).split()).strip(_EDGES)
    return re.sub(f"(?<=[{_HAN}]) (?=[{_HAN}]( |$))", "", name).replace(">", "›").replace("→", "›")


def category_path(trail: Trail, subject: Subject, may_end_in_product: bool = True) -> list[str]:
    named = [Crumb(name, crumb.url) for crumb in trail[: 4 * MAX_CRUMBS] if plain(name := category_name(crumb.name))]
    crumbs = [crumb for at, crumb in enumerate(named) if not _is_filler(crumb) and not _repeats(crumb, named[:at])]
    if len(crumbs) > MAX_CRUMBS:
        return []
    has_links = any(crumb.url for crumb in crumbs)
    if crumbs and may_end_in_product and _is_product(crumbs[-1], subject, has_links):
        crumbs.pop()
        if crumbs and _is_title(crumbs[-1].name, subject) and _size(_words(crumbs[-1].name)) >= 3:
            crumbs.pop()  # once as a link, once as text
    crumbs = [one for one in crumbs if one.url or _size(_words(one.name)) < 2 or not _is_title(one.name, subject)]
    # A category may be called Home, or Shop: it is not the first crumb, nor does it lead to the front page.
    start = next((at + 1 for at, crumb in enumerate(crumbs[:3]) if _leads_home(crumb, subject)), 0)
    start = start if all(not crumb.url or _is_root(crumb, subject) for crumb in crumbs[: max(0, start - 1)]) else 0
    passed_home = start > 0 and plain(crumbs[start - 1].name) in _ROOTS
    while start < len(crumbs) and _is_root(crumbs[start], subject):
        passed_home |= bool(_HOME_GOODS_URL.search(crumbs[start].url))
        if plain(crumbs[start].name) == "home" and passed_home and not _leads_home(crumbs[start], subject):
            break
        passed_home |= plain(crumbs[start].name) == "home"
        start += 1
    return [crumb.name[:MAX_NAME_CHARACTERS] for crumb in _without_brands(crumbs[start:], subject)]


def starts_at_home(trail: Trail) -> bool:
    names = (plain(crumb.name) for crumb in trail)
    return next((name for name in names if name not in _FILLERS), "") in _ROOTS


def _is_filler(crumb: Crumb) -> bool:
    return plain(crumb.name) in _FILLERS or crumb.name.casefold().startswith(_OPENINGS)


def _repeats(crumb: Crumb, earlier: Trail) -> bool:
    """Trails for narrow screens repeat a crumb. One name on two levels, each with its own page, is no repeat."""
    return bool(crumb.url) and crumb in earlier


def _is_root(crumb: Crumb, subject: Subject) -> bool:
    name = plain(crumb.name)
    sites = set(map(plain, subject.site_names)) - {""}
    if name in _ROOTS or name in sites or _leads_home(crumb, subject):
        return True
    # Acme Home, Acme.com, Acme首页
    rests = (name.removeprefix(site) if name.startswith(site) else name.removesuffix(site) for site in sites)
    return name.endswith(("首页", "首頁", "homepage")) or any(rest in _ROOTS or rest == "com" for rest in rests)


def _leads_home(crumb: Crumb, subject: Subject) -> bool:
    url = urlsplit(crumb.url)
    front = _FRONT_PATH.fullmatch(url.path)
    if not crumb.url or not front or plain(url.path) == plain(crumb.name) != "home":
        return False
    # Two letters are a language only if this page lies under them too.
    if front[1] and not front[2] and not any(f"{front[1]}/" in other for other in subject.urls):
        return False
    if url.query and not re.fullmatch(r"route=common/home.*|(lang\w*|locale|ref|utm_\w+)=[^&]*", url.query):
        return False
    # The front page of another subdomain is a department: book.example.com.
    host = url.hostname or ""
    own = {urlsplit(other).hostname for other in subject.urls}
    return host in own or host.startswith(("www.", "m.")) or host.count(".") < 2


def _without_brands(crumbs: Trail, subject: Subject) -> Trail:
    kept = []
    for at, crumb in enumerate(crumbs):
        name = plain(crumb.name)
        if name in _BRAND_LISTS or (at and plain(crumbs[at - 1].name) in _BRAND_LISTS):
            continue
        # Chinese shops write a brand in both scripts: 华为（HUAWEI）.
        spellings = set(map(plain, [subject.brand, *re.split(r"[(（/]", subject.brand)])) - {""}
        parts = set(map(plain, re.split(r"[(（]", crumb.name))) - {""}
        if not (name in spellings or parts & spellings or _seems_a_brand(crumb, subject)):
            kept.append(crumb)
    return kept


def _seems_a_brand(crumb: Crumb, subject: Subject) -> bool:
    """Where the markup names none: the title has it, and its link or a line of the page calls it a brand."""
    if subject.brand or not any(plain(crumb.name) in plain(title) for title in subject.titles):
        return False
    called = re.compile(rf"(?:{_BRAND_LABELS})\s*[:：]?\s*{re.escape(crumb.name)}(?!\w)", re.IGNORECASE)
    return bool(_BRAND_URL.search(crumb.url) or called.search(subject.page.root.text(separator=" ")))


def _is_product(last: Crumb, subject: Subject, has_links: bool) -> bool:
    """Titles often hold their category's name, so a crumb that shares a word with one is not yet the product."""
    if _PRODUCT_URL.search(last.url):
        return True
    here = {_place(url) for url in subject.urls}
    words = _words(last.name)
    elsewhere = bool(last.url) and _place(last.url) not in here
    if _is_title(last.name, subject) or plain(last.name) == plain(subject.sku):
        return not (elsewhere and here and _size(words) <= 1)  # a kettle may be called Kettle
    titles = [title for title in map(_words, subject.titles) if title]
    shared = max((_size(words & title) for title in titles), default=0)
    covered = max((_size(words & title) / _size(title) for title in titles), default=0)
    mostly_shared = shared >= _size(words) / 2
    if elsewhere:
        same_page = _last_part(last.url) in set(map(_last_part, subject.urls)) - {""}
        return mostly_shared and (same_page or (shared >= 3 and shared >= 0.8 * _size(words) and covered >= 0.7))
    if not has_links:
        return mostly_shared and shared >= 2 and covered >= 0.5
    if _is_linked(last.name, subject.page, here):
        return False
    is_code = re.search(r"\d{4}", last.name)
    return bool(last.url or is_code or not titles) or (mostly_shared and (shared >= 2 or covered >= 0.7))


def _is_title(name: str, subject: Subject) -> bool:
    whole = plain(name)[:MAX_NAME_CHARACTERS]
    cut_short = name.endswith(("...", "…"))
    for title in (plain(title)[:MAX_NAME_CHARACTERS] for title in subject.titles):
        if title == whole or (cut_short and whole[:-1] in title):
            return True
        if len(title) >= 12 and (title in whole or SequenceMatcher(None, whole, title).ratio() > 0.9):
            return True
    return False


def _is_linked(name: str, page: Page, here: set[str]) -> bool:
    """Whether a link of this name, in a menu say, leads to another page: then it names a category."""
    wanted = name.casefold()
    links = (page.link(a.attrs.get("href")) for a in page.root.css("a[href]") if text_of(a).casefold() == wanted)
    return _size(_words(name)) < 5 and bool(here) and any(link and _place(link) not in here for link in links)


def _words(text: str) -> set[str]:
    """Chinese and Japanese count by the character."""
    return set(re.findall(rf"[{_HAN}]|[^\W_{_HAN}]+", text.casefold()))


def _size(words: set[str]) -> float:
    """In words; three Chinese characters count as one."""
    return sum(1 if re.match(f"[^{_HAN}]", word) else 1 / 3 for word in words)


def _last_part(url: str) -> str:
    """What a product's several URLs have in common: its number, or the end of the path."""
    place = _place(url)
    return str([place.rpartition("/")[2], *re.findall(r"\d{6,}", place)][-1])


def _place(url: str) -> str:
    """Tells pages apart by path, or by query too where a script serves them all."""
    parts = urlsplit(url)
    path = unquote(parts.path).strip("/").lower()
    return f"{path}?{parts.query}" if not path or path.endswith((".php", ".asp", ".aspx", ".jsp", ".cgi")) else path


def site_names(urls: Iterable[str]) -> list[str]:
    """What a host may be called: www.acme.co.uk, acme.co.uk, acme."""
    hosts = [host for url in urls if (host := urlsplit(url).hostname)]
    bare = [re.sub(r"^(www\d?|m|shop|store|item|product|detail)\.", "", host) for host in hosts]
    labels = [re.sub(r"(\.(com?|net|org))?\.\w+$", "", host).rpartition(".")[2] for host in bare]
    return hosts + bare + labels
