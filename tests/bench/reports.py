# SPDX-License-Identifier: BSD-3-Clause
"""The formats of a benchmark's report, made by `redoubt bench report` from results written here."""

import copy
import csv
import html.parser
import io
import json
import os
import pathlib
import re
import subprocess

import tap

MIB = 1 << 20
AWKWARD = "<b>R&D</b> \"x\" 'y', é"
FORMULAS = ["=1+1", "+1", "-1", "@A1", " =1", "\t=1"]


def column(key, unit, detail=False):
    return {"key": key, "heading": key.title(), "unit": unit, "detail": detail}


def result(rows, charts=(), text="Sample"):
    columns = [column("name", "text"), column("kind", "text"), column("speed", "bytes_per_second"),
               column("cost", "change"), column("most", "bytes_per_second", detail=True)]
    return {"format": 1, "benchmark": text, "title": text, "started": text, "elapsed_seconds": 2,
            "machine": {"processor": text, "memory_bytes": 8 << 30}, "settings": {text: [text, 1]},
            "method": [f"Method `{text}` `"], "conclusions": [f"Conclusion {text}"],
            "tables": [{"name": text, "title": text, "note": text, "summary": False,
                        "columns": columns, "charts": list(charts), "rows": rows}]}


def chart(kind, value="speed", **keys):
    return {"kind": kind, "title": AWKWARD, "label": "name", "value": value} | keys


def report(*arguments, given=None):
    done = subprocess.run(["redoubt", "bench", "report", *arguments], capture_output=True,
                          input=json.dumps(given).encode())
    return done.returncode, done.stdout.decode(), done.stderr.decode()


class Page(html.parser.HTMLParser):
    VOID = {"meta"}

    def __init__(self, given):
        super().__init__()
        self.elements, self.texts, self.open, self.nested = [], [], [], True
        self.status = report("-", "--output", "page.html", given=given)[0]
        self.source = pathlib.Path("page.html").read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag not in self.VOID:
            self.open.append(tag)

    def handle_endtag(self, tag):
        self.nested &= self.open.pop() == tag

    def handle_data(self, text):
        self.texts.append(text)

    def is_sound(self):
        return (self.status == 0 and self.nested and not self.open
                and not re.search(r'="-?(nan|inf)', self.source))

    def numbers(self, wanted, *names):
        return [tuple(float(attributes[name].rstrip("%")) for name in names)
                for tag, attributes in self.elements if tag == wanted]


ROWS = [{"name": "a", "kind": "x", "speed": 100 * MIB, "cost": -0.25, "most": 200 * MIB},
        {"name": "b", "kind": "x", "speed": 50.0 * MIB, "cost": 0.75},
        {"name": "a", "kind": "y", "speed": None}]


def test_text():
    tap.equal(report("-", given=result(ROWS))[1].split("\n\n")[1:],
              ["Sample\n"
               "Name  Kind       Speed  Cost\n"
               "a     x      100 MiB/s  -25%\n"
               "b     x     50.0 MiB/s  +75%\n"
               "a     y              -     -\n"
               "Sample", "Conclusion Sample\n"], "a table is aligned, and conclusions follow")
    shown = report("-", given=result([{"name": "\x1b[2J"}], text="\x1b[2J"))[1]
    tap.ok("?[2J" in shown and "\x1b" not in shown, "a result cannot steer the terminal", shown)


def test_csv():
    other = result([{"name": AWKWARD + "\nmore", "extra": 7}] + [{"name": n} for n in FORMULAS])
    other["tables"][0]["columns"].append(column("extra", "count"))
    text = report("-", "--csv", given=[result(ROWS), other])[1]
    lines = list(csv.reader(io.StringIO(text, newline=""), strict=True))
    tap.equal(lines[:2], ["benchmark started table name kind speed cost most extra".split(),
                          ["Sample"] * 3 + ["a", "x", "104857600", "-0.25", "209715200", ""]],
              "CSV has the columns of all tables, and plain numbers")
    tap.equal(lines[4][3:], [AWKWARD + "\nmore", "", "", "", "", "7"], "text survives quoting")
    tap.equal([line[3] for line in lines[5:]], ["'" + formula for formula in FORMULAS],
              "text that looks like a formula stays text")


def test_html():
    charts = [chart("bars", series="kind"), chart("lines", series="kind")]
    page = Page([result([{"name": AWKWARD, "kind": AWKWARD, "speed": 1}], charts, AWKWARD),
                 result(ROWS)])
    tags = {tag for tag, _ in page.elements}
    tap.ok(page.is_sound() and "b" not in tags and AWKWARD in page.texts,
           "text stays text everywhere in the page")
    tap.equal({attributes["aria-label"] for tag, attributes in page.elements if tag == "svg"},
              {AWKWARD}, "and in attributes")
    links = [value for _, attributes in page.elements for name, value in attributes.items()
             if name in ("href", "src")]
    tap.ok(links == ["#report-1", "#report-2"] and not tags & {"script", "link", "img"}
           and not re.search(r"url\(|@import|://", page.source), "it refers to nothing outside")
    tap.ok({"8 GiB", "Method ", "Conclusion Sample", "50.0 MiB/s"} <= set(page.texts),
           "it holds machine, method, conclusions and figures")


def test_charts():
    page = Page(result(ROWS, [chart("bars", low="speed", high="most")]))
    tap.equal(page.numbers("rect", "x", "width"), [(0, 50), (0, 25)],
              "bars start at zero, in proportion, with room for a whisker")
    tap.equal(Page(result(ROWS, [chart("bars", "cost")])).numbers("rect", "x", "width"),
              [(0, 25), (25, 75)], "a negative bar runs to the left")
    page = Page(result(ROWS, [chart("lines", series="kind")]))
    zero = max(y for y, in page.numbers("line", "y1"))
    tap.equal([(x, zero - y) for x, y in page.numbers("circle", "cx", "cy")],
              [(25, 220), (75, 110)], "points are evenly spaced, and in proportion")
    for speed in (0, 1e-320, 1e308, -5):
        tap.ok(Page(result([{"name": "é" * 200, "speed": speed}],
                           [chart("lines"), chart("bars")])).is_sound(), f"a chart of {speed}")


def places(value):
    """Every container within `value`, with each of its keys."""
    for key in (value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def test_damaged_results():
    sample = result(copy.deepcopy(ROWS[:1]), [chart("bars", series="kind"), chart("lines")])
    failures, shown = [], 0
    for container, key in list(places(sample)):
        kept = container[key]
        container[key] = -1 if isinstance(kept, (str, dict)) else "text"
        status, _, errors = report("-", "--output", "d.html", "--output", "d.csv", given=sample)
        shown += status == 0
        if status != 0 and "is not a result" not in errors:
            failures.append((key, status, errors))
        container[key] = kept
    tap.ok(shown > 50 and not failures, "any member of the wrong type is tolerated or refused",
           (shown, failures))


def test_files():
    pathlib.Path("one.json").write_text(json.dumps(result(ROWS)))
    report("one.json", "one.json", "--output", "two.JSON")
    tap.equal(json.loads(report("two.JSON", "one.json", "--json")[1]), [result(ROWS)] * 3,
              "results can be joined, and joined again")

    pathlib.Path("cut.json").write_text('{"format": 1, "tables": [')
    pathlib.Path("huge.json").write_text(" " * 17 * MIB + "{}")
    os.symlink("one.json", "link.html")
    for arguments, given, status, wanted in [
            (["missing.json"], None, 1, "No such file"),
            (["."], None, 1, "Is a directory"),
            (["cut.json", "--output", "one.json"], None, 1, "cut.json is not a result"),
            (["huge.json"], None, 1, "too large"),
            (["-"], [], 1, "is not a result"),
            (["-"], result([{}] * 3000), 1, "too many"),
            (["-"], [result([])] * 65, 1, "at most 64"),
            (["-"], result([]) | {"format": 2}, 1, "newer Redoubt"),
            (["one.json", "--output", "link.html"], None, 1, "left alone"),
            (["one.json", "--json", "--csv"], None, 2, "either --json or --csv")]:
        got = report(*arguments, given=given)
        tap.ok(got[:2] == (status, "") and wanted in got[2], f"refused: {wanted}", got)
    tap.ok(json.loads(pathlib.Path("one.json").read_text()) == result(ROWS)
           and not list(pathlib.Path().glob("*.*.*")), "refusals change and leave no file")


test_text()
test_csv()
test_html()
test_charts()
test_damaged_results()
test_files()
tap.done()
