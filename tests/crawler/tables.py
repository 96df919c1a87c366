"""A table hidden behind a search form that shows its first k matches."""

from html import escape

import numpy as np


class HiddenTable:
    def __init__(self, rows, choices, ranges, k):
        """`rows` are dicts of text. A blank is offered by no option and lies in no range."""
        self.rows, self.choices, self.ranges, self.k = rows, choices, ranges, k
        self.options = {name: sorted({row[name] for row in rows} - {""}) for name in choices}
        self._codes = {name: {option: n for n, option in enumerate(self.options[name])} for name in choices}
        self._columns = {name: np.array([self._codes[name].get(row[name], -1) for row in rows]) for name in choices}
        self._columns |= {name: np.array([float(row[name] or "nan") for row in rows]) for name in ranges}
        self.queries = 0

    def matching(self, query):
        self.queries += 1
        kept = np.ones(len(self.rows), bool)
        for name in self.choices:
            if query.get(name):
                kept &= self._columns[name] == self._codes[name][query[name]]
        for name in self.ranges:
            if query.get(f"{name}_min"):
                kept &= self._columns[name] >= float(query[f"{name}_min"])
            if query.get(f"{name}_max"):
                kept &= self.below(self._columns[name], float(query[f"{name}_max"]))
        return np.flatnonzero(kept)

    def below(self, values, limit):
        return values <= limit

    def __call__(self, visit):
        if visit.path == "/":
            return self.form()
        if visit.path == "/search":
            found = self.matching(visit.query)
            return self.results([self.rows[n] for n in found[: self.k]], len(found))
        return None

    def form(self):
        def select(name):
            options = "".join(f'<option value="{text}">{text}</option>' for text in map(escape, self.options[name]))
            return f'<select name="{name}"><option value="">Any</option>{options}</select>'

        selects = map(select, self.choices)
        inputs = (f'<input type="number" name="{name}_{end}">' for name in self.ranges for end in ("min", "max"))
        return f'<form action="/search">{"".join(selects)}{"".join(inputs)}<button>Search</button></form>'

    def results(self, rows, total):
        head = "".join(f"<th>{name}</th>" for name in self.rows[0])
        body = "".join(f"<tr><td>{'<td>'.join(map(escape, row.values()))}</tr>" for row in rows)
        return f"<table><tr>{head}</tr>{body}</table>" + ("<p>There are more results.</p>" if total > len(rows) else "")
