"""What a page embeds: frames, scripts, and the HTML that scripts write. No script is ever run."""

import base64
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote, urldefrag, urljoin

from selectolax.lexbor import LexborHTMLParser

MAX_NESTING = 8
MAX_DOCUMENTS = 500
MAX_TAGS = 30_000  # of each document, and twice that in all; parsing takes quadratic time in the depth of unclosed tags
MAX_WRITTEN_CHARACTERS = 8 << 20  # all that one script builds, since `s += s` doubles it


class Embedded(NamedTuple):
    url: str
    is_script: bool


def embedded_urls(html: str, base_url: str) -> list[Embedded]:
    """The web addresses of the frames and scripts, also of those in written text and in `srcdoc`."""
    return list(dict.fromkeys(part for part in _walk(html, base_url, {}) if isinstance(part, Embedded)))


def documents(html: str, base_url: str, fetched: Mapping[str, str]) -> Iterator[LexborHTMLParser]:
    """The page, then all that it embeds. `fetched` has the text of frames and scripts, by URL."""
    return (part for part in _walk(html, base_url, fetched) if not isinstance(part, Embedded))


def _walk(page: str, page_url: str, fetched: Mapping[str, str]) -> Iterator[LexborHTMLParser | Embedded]:
    waiting = deque([(page, page_url, 0)])
    seen, tags_left = {page_url}, 2 * MAX_TAGS
    for _ in range(MAX_DOCUMENTS):
        if not waiting or not tags_left:
            return
        html, base_url, depth = waiting.popleft()
        if (tags := html.count("<")) > (allowed := min(MAX_TAGS, tags_left)):
            html = "<".join(html.split("<", allowed + 1)[:-1])
        tags_left -= min(tags, allowed)
        tree = LexborHTMLParser(html)
        for node in tree.css("base[href], iframe, frame, script") if depth < MAX_NESTING else ():
            attributes, is_script = node.attributes, node.tag == "script"
            if node.tag == "base":
                base_url = _resolved(base_url, attributes["href"] or "")
                continue
            text, source = node.text() if is_script else attributes.get("srcdoc") or "", base_url
            if (src := (attributes.get("src") or "").strip()) and (is_script or not text):
                source = _resolved(base_url, src)
                if source.startswith(("http://", "https://")):
                    yield Embedded(source, is_script)
                text = "" if source in seen else fetched.get(source, "")
                seen.add(source)
            if inner := written_html(text) if is_script else text:
                waiting.append((inner, base_url if is_script else source, depth + 1))
        yield tree


def _resolved(base_url: str, link: str) -> str:
    try:
        return urldefrag(urljoin(base_url, link)).url
    except ValueError:
        return ""


_WRITES = re.compile(r"\.\s*write(?:ln)?\s*\(")
_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | <!--[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<text> "(?:[^"\\\n]++|\\\r?.)*+"? | '(?:[^'\\\n]++|\\\r?.)*+'? | `(?:[^`\\]++|\\.)*+`? )
    | (?P<call> (?P<callee>[\w$.]++)\s*+\( )
    | (?P<store> (?P<target>[\w$.]++)\s*+(?P<add>\+)?=(?![=>]) )
    | (?P<name> [\w$.]++ )
    | (?P<regex> (?<=[(=,:!&|?])[ ]?/(?![/*])(?:[^/\\\n]|\\.){1,200}+/ )
    | (?P<joint> \+\s*+ | \n\s*+\+ )
    | (?P<open> [(\[] ) | (?P<close> [)\]] ) | (?P<end> [;,{}] | \n\s*+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,5})\}|\r?\n|(.))", re.DOTALL)


def written_html(script: str) -> str:
    """What the script hands to document.write: its string literals, also by way of variables and common decoders."""
    if not _WRITES.search(script):
        return ""
    variables: dict[str, list[str]] = {}
    written: list[str] = []
    # Each open call or bracket, and each unfinished assignment ("x=", "x+="), with the text gathered inside it.
    scopes: list[tuple[str, list[str]]] = [("", [])]
    budget = MAX_WRITTEN_CHARACTERS
    for token in _TOKEN.finditer(script):
        kind = token.lastgroup
        if kind in ("end", "close"):
            while scopes[-1][0].endswith("=") and (scopes[-1][1] or token[0][0] != "\n"):
                target, pieces = scopes.pop()
                if target.endswith("+="):
                    variables.setdefault(target[:-2], []).extend(pieces)
                else:
                    variables[target[:-1]] = pieces
        if kind == "text":
            scopes[-1][1].append(_literal(token[0]))
        elif kind in ("name", "call") and (value := variables.get((token["callee"] or token[0]).removesuffix(".join"))):
            if (budget := budget - sum(map(len, value)) - len(value)) < 0:
                break
            scopes[-1][1].append("".join(value))
        if kind == "store":
            scopes.append((token["target"] + ("+=" if token["add"] else "="), []))
        elif kind in ("call", "open"):
            scopes.append((token["callee"] or "(", []))
        elif kind == "close" and len(scopes) > 1:
            callee, pieces = scopes.pop()
            owner, _, function = callee.rpartition(".")
            text = "".join(pieces)
            if (budget := budget - len(text)) < 0:
                break
            if function in ("write", "writeln"):
                written.append(text + "\n" if function == "writeln" else text)
            elif function == "push":
                variables.setdefault(owner, []).append(text)
            elif function in _DECODERS:
                scopes[-1][1].append(_DECODERS[function](text))
    # JavaScript escapes a character beyond the basic plane as two halves.
    return "".join(written).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _literal(quoted: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        if digits := escape[1] or escape[2] or escape[3]:
            return chr(int(digits, 16))
        return " " if escape[4] in ("n", "r", "t") else escape[4] or ""

    return _ESCAPE.sub(unescaped, quoted[1:].removesuffix(quoted[0]))


def _unescape(text: str) -> str:
    return re.sub(r"%u([0-9a-fA-F]{4})|%([0-9a-fA-F]{2})", lambda code: chr(int(code[1] or code[2], 16)), text)


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except ValueError:
        return ""


_DECODERS: dict[str, Callable[[str], str]] = {
    "(": str,
    "escape": str,
    "unescape": _unescape,
    "decodeURI": unquote,
    "decodeURIComponent": unquote,
    "atob": _from_base64,
}
