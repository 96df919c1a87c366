"""Reads a search form's fields from its HTML, and fills it in as a browser would."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from urllib.parse import urlencode, urlsplit

from selectolax.lexbor import LexborNode

from aislemap.errors import BadInputError
from crawler_svc.forms.queries import Choice, Field, Query, Range, Span
from crawler_svc.pages.numbers import read_number
from crawler_svc.pages.page import Page, text_of

# The surest first: salary_from_min pairs with salary_from_max, not with salary_to_min.
_ENDS = [
    *[("minimum", "maximum"), ("min", "max"), ("lower", "upper"), ("low", "high"), ("gte", "lte"), ("lo", "hi")],
    *[("ge", "le"), ("gt", "lt"), ("from", "to"), ("start", "end"), ("begin", "end"), ("after", "before")],
    *[("since", "until"), ("von", "bis"), ("1", "2")],
]
_ANY = re.compile(
    r"\W*((any|all|alle|tous|todos)\b.*|(please )?(select|choose)\b.*|全部.*|不限|所有.*|请选择.*|)\W*", re.I
)
_ANY_VALUES = {"any", "all", "*", "0", "-1", "none"}
_VIEW = re.compile(r"(sort|order)([\W_]?(by|dir\w*|order|field))?|dir(ection)?|view|format|lang(uage)?|page", re.I)
_PAGE_SIZE = re.compile(r"(\w*per[\W_]?page|page[\W_]?size|limit|rpp)", re.I)
_NOT_A_SEARCH = "textarea, input[type=password i], input[type=email i], input[type=file i]"
_TYPED = {"text", "search", "number", "range", "date", "tel"}
_ALL_DATES = ("1800-01-01", "2200-01-01")


@dataclass
class Form:
    action: str
    method: str
    defaults: dict[str, str] = field(default_factory=dict)  # what is sent for a query that asks for everything
    fields: list[Field] = field(default_factory=list)
    ends: dict[Field, tuple[str, str]] = field(default_factory=dict)  # the inputs of each range

    def fill(self, query: Query, encoding: str) -> tuple[str, str | None]:
        """The URL, and the body if the form posts."""
        values = dict(self.defaults)
        for one, value in query.items():
            if isinstance(value, str):
                values[one.name] = value
            elif isinstance(one, Range):
                ends = zip(self.ends[one], value, strict=True)
                values |= {name: one.write(end) for name, end in ends if end is not None}
        data = urlencode(values, encoding=encoding, errors="xmlcharrefreplace")
        if self.method == "post":
            return self.action, data
        return urlsplit(self.action)._replace(query=data).geturl(), None


def read_form(page: Page, selector: str = "", only: Sequence[str] = ()) -> Form:
    """The form with the most fields to query by. One that takes a password or a message is never sent."""
    nodes = [node for node in page.root.css(selector or "form") if not node.css_first(_NOT_A_SEARCH)]
    form = max((_read(page, node) for node in nodes), key=lambda form: len(form.fields), default=None)
    if form is None or not form.fields:
        raise BadInputError(f"{page.url} has no search form with a list of options or a range")
    names = [one.name for one in form.fields]
    if unknown := set(only).difference(names):
        raise BadInputError(f"the form has no field {', '.join(sorted(unknown))}; it has {', '.join(names)}")
    if only:
        required = [one for one in form.fields if isinstance(one, Choice) and one.required and one.name not in only]
        form.fields = [*required, *(form.fields[names.index(name)] for name in dict.fromkeys(only))]
    return form


def _read(page: Page, node: LexborNode) -> Form:
    form = Form(page.link(node.attrs.get("action")) or page.url, node.attrs.sget("method").lower())
    groups: dict[str, list[LexborNode]] = {}
    for control in node.css("input[name]:not([disabled]), select[name]:not([disabled])"):
        groups.setdefault(control.attrs.sget("name"), []).append(control)
    typed = {name: nodes[0] for name, nodes in groups.items() if _type(nodes[0]) in _TYPED}
    pairs = {low: (high, name) for low, high, name in _pairs(typed)}
    menus = {name: nodes[0] for name, nodes in groups.items() if nodes[0].tag == "select"}
    bounds = {end for low, high, _ in _pairs(menus, _ENDS[:-1]) for end in (low, high)}  # these part no rows
    for name, nodes in groups.items():
        if options := _options(page, nodes):
            _add_choice(form, Choice(name, options, label=_label(page, nodes[0])), nodes, usable=name not in bounds)
        elif name in pairs:
            _add_range(form, pairs[name][1], nodes[0], typed[pairs[name][0]], _label(page, nodes[0]))
        elif _type(nodes[0]) in {*_TYPED, "hidden"}:
            form.defaults.setdefault(name, nodes[0].attrs.sget("value"))
    if button := node.css_first("input[type=submit i][name], button[name]:not([type=button i]):not([type=reset i])"):
        form.defaults[button.attrs.sget("name")] = button.attrs.sget("value")
    return form


def _type(control: LexborNode) -> str:
    return "select" if control.tag == "select" else control.attrs.sget("type").lower() or "text"


def _label(page: Page, control: LexborNode) -> str:
    labels = [label for label in page.root.css("label[for]") if control.id and label.attrs.get("for") == control.id]
    if not labels and control.parent and control.parent.tag == "label":
        return control.parent.text(deep=False).strip()
    return text_of(labels[0]) if labels else control.attrs.sget("aria-label")


def _options(page: Page, nodes: list[LexborNode]) -> dict[str, str]:
    first = nodes[0]
    if _type(first) in {"radio", "checkbox"}:
        return {node.attrs.sget("value", "on"): _label(page, node) for node in nodes} if len(nodes) > 1 else {}
    lists = [node for node in page.root.css("datalist[id]") if node.id == first.attrs.get("list")]
    options = (lists[0] if lists else first).css("option:not([disabled])")
    return {(node.attrs.sget("value") if "value" in node.attrs else text_of(node)): text_of(node) for node in options}


def _add_choice(form: Form, found: Choice, nodes: list[LexborNode], usable: bool) -> None:
    name, options, first = found.name, found.options, nodes[0]
    if _PAGE_SIZE.fullmatch(name):
        form.defaults[name] = max(options, key=lambda value: read_number(value) or 0)
        return
    if _VIEW.fullmatch(name) and not (name.lower().startswith(("lang", "format")) and "" in options):
        selected = first.css_first("option[selected][value]")
        form.defaults[name] = selected.attrs.sget("value") if selected else next(iter(options))
        return
    # "All Saints" is an option; "All brands" with the value all is not.
    worded = (
        value for value, text in options.items() if value.lower() in _ANY_VALUES and _ANY.fullmatch(text or value)
    )
    first_word = (
        value for value in list(options)[:1] if re.fullmatch(r"\W*(any|all|全部|不限)\W*", options[value], re.I)
    )
    anything = "" if "" in options else next(worded, next(first_word, None))
    if anything is not None:
        form.defaults[name] = anything
    checked = any("checked" in node.attrs for node in nodes)
    always_sent = "multiple" not in first.attrs if first.tag == "select" else _type(first) == "radio" and checked
    required = "required" in first.attrs or (anything is None and always_sent)
    choices = {value: text for value, text in options.items() if value != anything}
    if choices and (usable or required):
        form.fields.append(Choice(name, choices, required, found.label))


def _pairs(inputs: dict[str, LexborNode], ends: Sequence[tuple[str, str]] = _ENDS) -> Iterator[tuple[str, str, str]]:
    """The names of a range's two inputs, and what they have in common."""
    free = {name.lower(): name for name in inputs}
    for low_word, high_word in ends:
        for low in list(free):
            for found in reversed(list(re.finditer(low_word, low))):
                before, after = low[: found.start()], low[found.end() :]
                if low in free and (high := before + high_word + after) in free:
                    yield free.pop(low), free.pop(high), re.sub(r"^[\W_]+|[\W_]+$", "", before + after) or low
    by_parent: dict[LexborNode | None, list[str]] = {}
    for name in free.values():
        if _type(inputs[name]) in {"number", "date"}:
            by_parent.setdefault(inputs[name].parent, []).append(name)
    for parent, names in by_parent.items():
        if len(names) == 2 and parent is not None and parent.tag != "form":
            yield names[0], names[1], names[0]


def _add_range(form: Form, name: str, low: LexborNode, high: LexborNode, label: str) -> None:
    one = Range(name, dates=_type(low) == "date", label=label)
    earliest, latest = _ALL_DATES if one.dates else ("", "")
    one.limits = Span(one.read(low.attrs.sget("min") or earliest), one.read(high.attrs.sget("max") or latest))
    step = low.attrs.sget("step")
    if not one.dates:
        one.step = min(Decimal("0.01") if step == "any" else abs(read_number(step) or Decimal(1)), Decimal(1))
    form.fields.append(one)
    form.ends[one] = (low.attrs.sget("name"), high.attrs.sget("name"))
    for control, limit in zip((low, high), one.limits, strict=True):
        needed = "required" in control.attrs or _type(control) == "range"
        form.defaults[control.attrs.sget("name")] = one.write(limit) if needed else ""
