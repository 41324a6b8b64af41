"""A dashboard as Grafana would run it: variables filled in, queries sent, tables made by Grafana's own code."""

import contextlib
import json
import re
import subprocess
import time

from grafana.generate import FOLDER
from tests.support.tools import TOOLS, missing, require
from tests.support.waiting import until

BUNDLE = TOOLS / "grafana/run.cjs"
# Grafana's server fills these in, after the browser has done all else.
TIMES = {"$__rate_interval": "8s", "$__range": "3600s", "$__interval": "2s"}


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def panels(board):
    return {panel["title"]: panel for panel in board["panels"] if panel["type"] != "row"}


def eventually(look, expected):
    """On a busy machine any one scrape or poll may fail."""

    def check():
        found = look()
        assert found == expected, f"{found} is not {expected}"
        return True

    until(check, every=0.5)


@contextlib.contextmanager
def grafana_code():
    """A function that calls into grafana/run.mjs."""
    if not BUNDLE.exists():
        missing("Grafana's packages are not installed")
    with subprocess.Popen(
        [require("node"), BUNDLE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def call(name, argument):
            print(json.dumps([name, argument]), file=node.stdin, flush=True)
            answer = node.stdout.readline()
            if not answer:
                raise RuntimeError("Grafana's code failed: see its stderr")
            return json.loads(answer)

        yield call


class View:
    """One dashboard with some variables chosen. The others are All, or else their first option, as in Grafana.

    `ad_hoc` holds the labels that Grafana itself adds to each query, as after a table's "Filter for value".
    """

    def __init__(self, prometheus, grafana, name, *, filters="", ad_hoc=(), **chosen):
        self._prometheus, self._grafana, self._ad_hoc = prometheus, grafana, dict(ad_hoc)
        self._chosen = {"filters": filters} | chosen
        board = load(name)
        self.panels = panels(board)
        self.variables = {
            each["name"]: each for each in board["templating"]["list"] if each["type"] == "query"
        }

    def options(self, name):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", self.variables[name]["query"]).groups()
        return self._prometheus.api(f"label/{label}/values", **{"match[]": self._fill(selector)})

    def results(self, title):
        """The series of each of the panel's queries."""
        found, now = {}, time.time()  # Grafana asks all of them about one moment
        for query in self.panels[title]["targets"]:
            expr = self.as_sent(query["expr"])
            instant = query.get("instant")
            found[query["refId"]] = (
                self._prometheus.query(expr, time=now) if instant else self._prometheus.query_range(expr, 5)
            )
        return found

    def table(self, title):
        return self._grafana("table", {"panel": self.panels[title], "results": self.results(title)})

    def figure(self, title):
        """The number that a stat panel shows, or None."""
        values = [float(each["value"][1]) for each in self.results(title)["A"]]
        assert len(values) <= 1
        return values[0] if values else None

    def lines(self, title):
        """The last value of each line of a graph, by its legend."""
        results, lines = self.results(title), {}
        for query in self.panels[title]["targets"]:
            for series in results[query["refId"]]:
                legend = _legend(query["legendFormat"], series["metric"])
                assert legend not in lines, f"two lines are called {legend}"
                lines[legend] = float(series["values"][-1][1])
        return lines

    def as_sent(self, expr):
        expr = self._fill(expr)
        for name, value in self._ad_hoc.items():
            expr = self._grafana("addLabel", {"query": expr, "name": name, "value": value})
        for name, value in TIMES.items():
            expr = expr.replace(name, value)
        return expr

    def _fill(self, expr):
        return re.sub(r"\$\{(\w+)(:raw)?\}", self._value, expr)

    def _value(self, found):
        name, raw = found.groups()
        if name in self._chosen:
            value = self._chosen[name]
        elif self.variables[name].get("includeAll"):
            return self.variables[name]["allValue"]
        else:
            value = next(iter(self.options(name)), "")
        return value if raw else self._grafana("escape", {"value": value, "variable": self.variables[name]})


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels.get(found[1], ""), template).strip()
