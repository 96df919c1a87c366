"""Small stores in the markup of the six that have store files."""

import json
import re
from typing import NamedTuple

from tests.crawler.web import Reply

TREE = {
    "大家电": {"电视影音": ["平板电视", "家庭影院"], "制冷": ["冰箱"]},
    "图书": {"文学": ["小说"]},
}
LEAVES = [(top, middle, leaf) for top, middles in TREE.items() for middle, leaves in middles.items() for leaf in leaves]


class Stocked(NamedTuple):
    item_id: str
    leaf: int
    title: str
    price: float


class Store:
    page_size = 3
    max_pages = 1000

    def __init__(self, items=14):
        # 喆 is in GBK, and not in GB2312.
        self.items = [
            Stocked(self.item_id(n), n % len(LEAVES), f"陶喆商品{n}号", 10 + n * 37 % 500) for n in range(items)
        ]
        self.by_id = {item.item_id: item for item in self.items}

    def item_id(self, number):
        return str(1000000 + number)

    def catalogue(self):
        return {item.item_id: " > ".join(LEAVES[item.leaf]) for item in self.items}

    def shelf(self, leaf, page, prices=None):
        low, high = map(float, prices or (0, "inf"))
        items = [item for item in self.items if item.leaf == int(leaf) and low <= item.price <= high]
        return items[page * self.page_size :][: self.page_size] if page < self.max_pages else []

    def tree(self, top, middle, leaf):
        """The whole menu, from a template for each level."""

        def leaves(a, b):
            return "".join(leaf.format(name=c, id=LEAVES.index((a, b, c))) for c in TREE[a][b])

        def middles(a):
            return "".join(middle.format(name=b, inner=leaves(a, b)) for b in TREE[a])

        return "".join(top.format(name=a, inner=middles(a)) for a in TREE)

    def item_page(self, pattern, visit):
        item = self.by_id.get((re.fullmatch(pattern, visit.path) or [None, ""])[1])
        return item and self.detail(item, LEAVES[item.leaf])


class Jd(Store):
    def __call__(self, visit):
        if (visit.host, visit.path) == ("www.jd.com", "/allSort.aspx"):
            return self.tree(
                '<div class="category-item"><h2 class="item-title"><span>{name}</span></h2>'
                '<div class="items">{inner}</div></div>',
                '<dl><dt><a href="//channel.jd.com/1.html">{name}</a></dt>'
                '<dd>{inner}<a href="//sale.jd.com/">促销</a></dd></dl>',
                '<a href="//list.jd.com/list.html?cat=7,8,{id}">{name}</a>',
            )
        if (visit.host, visit.path) == ("list.jd.com", "/list.html"):
            prices = re.findall(r"[\d.]+", visit.query.get("ev", ""))
            shelf = self.shelf(visit.query["cat"].split(",")[2], int(visit.query["page"]) - 1, prices)
            tile = '<li class="gl-item"><div data-sku="{}"><div class="p-price"><i>{}</i></div></div></li>'
            return f"<ul>{''.join(tile.format(item.item_id, item.price) for item in shelf)}</ul>"
        return self.item_page(r"/(\d+)\.html", visit)

    def detail(self, item, path):
        names = [name.replace("大家电", "大 家 电") for name in path]
        crumbs = "".join(
            f'<div class="item"><a href="/c/{n}">{n}</a></div><div class="item sep">&gt;</div>' for n in names
        )
        return (
            f'<div id="crumb-wrap"><div class="crumb">{crumbs}<div class="item"><div class="head"><a>海尔</a></div>'
            f'<ul><li><a>美的</a></li></ul></div><div class="item ellipsis">{item.title}</div></div></div>'
            f'<div class="sku-name">{item.title}</div><ul id="parameter-brand"><li title="海尔">品牌：海尔</li></ul>'
        )


class Suning(Store):
    def __call__(self, visit):
        if (visit.host, visit.path) == ("list.suning.com", "/"):
            menu = self.tree(
                "<div><h2>{name}</h2>{inner}</div>",
                '<div><div class="t-left"><a>{name}</a></div><div class="t-right">{inner}</div></div>',
                '<a href="//list.suning.com/0-{id}-0.html">{name}</a>',
            )
            return f'<div class="search-main">{menu}</div>'
        if found := re.fullmatch(r"/0-(\d+)-(\d+)\.html", visit.path):
            tile = '<li class="item-wrap"><a href="//product.suning.com/0070000001/{:0>18}.html">图</a></li>'
            return "".join(tile.format(item.item_id) for item in self.shelf(found[1], int(found[2])))
        return self.item_page(r"/\d{10}/0*(\d+)\.html", visit)

    def detail(self, item, path):
        menu = '<div><span class="dropdown-text"><a>{}</a></span><ul class="dropdown-option"><li><a>别的</a></ul></div>'
        menus = "".join(map(menu.format, [*path[1:], "海尔"]))
        return f'<div class="breadcrumb"><a id="category1">{path[0]}</a>{menus}</div><h1>{item.title}</h1>'


class Gome(Store):
    def item_id(self, number):
        return f"A{number:010}" if number % 2 else f"9{number:09}"

    def __call__(self, visit):
        if (visit.host, visit.path) == ("list.gome.com.cn", "/"):
            return self.tree("{inner}", '<div class="in">{inner}</div>', '<a href="/cat1000{id}.html">{name}</a>')
        if found := re.fullmatch(r"/cat1000(\d+)\.html", visit.path):
            # Past its end, this list gives its first page again.
            shelf = self.shelf(found[1], int(visit.query.get("page", 1)) - 1) or self.shelf(found[1], 0)
            tile = '<li><p class="item-pic"><a href="//item.gome.com.cn/{}-1130000001.html"></a></p></li>'
            return f'<ul id="product-box">{"".join(tile.format(item.item_id) for item in shelf)}</ul>'
        return self.item_page(r"/(\w+)(-\d+)?\.html", visit)

    def detail(self, item, path):
        crumbs = "".join(f'<a href="//list.gome.com.cn/{name}">{name}</a>' for name in path)
        return f'<div class="local"><a href="//www.gome.com.cn/">国美</a>{crumbs}</div><h1>{item.title}</h1>'


class Dangdang(Store):
    def __call__(self, visit):
        page = self._page(visit)
        return page and Reply(
            f'<meta http-equiv="Content-Type" content="text/html; charset=gb2312">{page}'.encode("gbk")
        )

    def _page(self, visit):
        if (visit.host, visit.path) == ("category.dangdang.com", "/"):
            return self.tree(
                "{inner}",
                '<div><div class="classify_kind_name"><a href="/all.html">{name}</a></div>'
                '<ul class="classify_kind_detail">{inner}<li><a href="/more.html">更多</a></li></ul></div>',
                '<li><a href="/pg1-cid{id}.html">{name}</a></li>',
            )
        if found := re.fullmatch(r"/pg(\d+)-cid(\d+)\.html", visit.path):
            page, leaf = map(int, found.groups())
            tile = '<li><p class="name"><a href="//product.dangdang.com/{}.html">{}</a></p></li>'
            tiles = "".join(tile.format(item.item_id, item.title) for item in self.shelf(leaf, page - 1))
            onward = f'<a title="下一页" href="/pg{page + 1}-cid{leaf}.html">&gt;</a>' if self.shelf(leaf, page) else ""
            return f'<div id="search_nature_rg"><ul>{tiles}</ul></div>{onward}'
        return self.item_page(r"/(\d+)\.html", visit)

    def detail(self, item, path):
        crumbs = "".join(f'<a href="//category.dangdang.com/{n}.html">{name}</a>&gt;' for n, name in enumerate(path))
        return f'<div id="breadcrumb">{crumbs}<span>{item.title}</span></div><h1>{item.title}</h1>'


class Amazon(Store):
    def item_id(self, number):
        return f"B0{number:08}"

    def catalogue(self):
        """The first item has no breadcrumb."""
        return super().catalogue() | {self.items[0].item_id: LEAVES[0][2]}

    def __call__(self, visit):
        if visit.path == "/gp/site-directory":
            return self.tree("{inner}", "{inner}", '<a href="/b?ie=UTF8&amp;node={id}">{name}</a>')
        if visit.path == "/s":
            shelf = self.shelf(visit.query["node"], int(visit.query["page"]) - 1)
            return '<div data-asin=""></div>' + "".join(f'<div data-asin="{item.item_id}"></div>' for item in shelf)
        return self.item_page(r"/dp/(\w+)", visit)

    def detail(self, item, path):
        crumbs = "".join(f'<li><a href="/b?node={n}"> {name} </a></li><li>›</li>' for n, name in enumerate(path))
        trail = "" if item is self.items[0] else f'<div id="wayfinding-breadcrumbs_feature_div"><ul>{crumbs}</ul></div>'
        return f'{trail}<span id="productTitle">{item.title}</span>'


class Taobao(Store):
    page_size = 44
    max_pages = 100

    def item_id(self, number):
        return str(10000000 + number)

    def __call__(self, visit):
        if visit.path == "/tbhome/page/market-list":
            return self.tree(
                '<li><a class="category-name-level1" href="//x.taobao.com/">{name}</a><ul>{inner}</ul></li>',
                '<li class="category-list-item"><a href="//x.taobao.com/">{name}</a>'
                '<div class="category-items">{inner}</div></li>',
                '<a href="//s.taobao.com/list?cat={id}">{name}</a>',
            )
        if (visit.host, visit.path) == ("s.taobao.com", "/list"):
            prices = re.findall(r"[\d.]+", visit.query.get("filter", ""))
            shelf = self.shelf(visit.query["cat"], int(visit.query["s"]) // self.page_size, prices)
            auctions = [{"nid": one.item_id, "raw_title": one.title, "view_price": f"{one.price:.2f}"} for one in shelf]
            config = json.dumps({"mods": {"itemlist": {"data": {"auctions": auctions}}}})
            return f"<script>g_page_config = {config};g();</script>"
        return None


STORES = {"jd": Jd, "suning": Suning, "gome": Gome, "dangdang": Dangdang, "amazon": Amazon, "taobao": Taobao}
