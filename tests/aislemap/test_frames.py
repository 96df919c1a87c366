import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.formats.frames import MAX_TAGS, MAX_WRITTEN_CHARACTERS, Embedded, documents, embedded_urls, written_html


def writing(html):
    return "<script>document.write(" + json.dumps(html).replace("</", "<\\/") + ")</script>"


def texts(html, fetched):
    return [node.text() for tree in documents(html, "http://a.example/", fetched) for node in tree.css("p")]


@pytest.mark.parametrize(
    ("script", "html"),
    [
        ("""document.write("<p>ca" + 'sino</p>');""", "<p>casino</p>"),
        ("""// document.write("no")\n/* document.write('no') */ document.writeln("a//b", "c")""", "a//bc\n"),
        ("""var key = "secret", s = "a"\ns += "b" +\n "c"; s = s + "d"; document.write(s)""", "abcd"),
        ("""var rows = ["a", "b"]; rows.push("c"); document.write(rows.join(""))""", "abc"),
        (r"""document.write("\x3cb\u003e\u624b\"\ud83d\ude00")""", '<b>手"😀'),
        ("""document.write(unescape("%3Cb%3E%u624B") + decodeURIComponent("%E6%9C%BA") + atob("aGk="))""", "<b>手机hi"),
        ("""x = y.replace(/"/g, ""); if (a) { window.document.write(`t`) }""", "t"),
        ("""(function () { var s = "in"; document.write(s) })()""", "in"),
        ("""track("not written")""", ""),
    ],
)
def test_written_text_is_recovered(script, html):
    assert written_html(script) == html


def test_frames_and_written_text_nest():
    page = "<p>top</p>" + writing("<p>one</p>" + writing('<iframe src="/in/f.html#x"></iframe>'))
    fetched = {
        "http://a.example/in/f.html": '<p>framed</p><script src="s.js"></script><iframe src="f.html"></iframe>',
        "http://a.example/in/s.js": "document.write('<iframe srcdoc=\"<p>deep</p>\"></iframe>')",
    }
    assert texts(page, fetched) == ["top", "one", "framed", "deep"]
    assert embedded_urls(page, "http://a.example/") == [Embedded("http://a.example/in/f.html", False)]


def test_only_web_addresses_are_listed():
    page = '<base href="/b/"><script src="s.js"></script><iframe src="javascript:0"></iframe><iframe src="//[">'
    assert embedded_urls(page, "https://a.example") == [Embedded("https://a.example/b/s.js", True)]


def test_a_page_is_cut_at_its_limit_of_tags():
    assert len(texts("<p>word" * (MAX_TAGS + 5), {})) == MAX_TAGS


def test_a_script_that_doubles_its_text_is_cut_off():
    assert len(written_html('s = "ab";' + "s += s; document.write(s);" * 100)) <= MAX_WRITTEN_CHARACTERS


@given(st.text(), st.text("\"'`\\/*()[]+=;,\n ab."))
def test_any_text_comes_back_whatever_follows(text, rubbish):
    text = "".join(character for character in text if character >= " ")
    assert written_html(f"document.write({json.dumps(text)});{rubbish}") == text
