"""The docs' examples run, and the docs name every setting."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import polars as pl
import pytest

import dayzero as dz
from dayzero.models.actions.settings import ActionSettings
from dayzero.models.engagement.settings import EngagementSettings
from dayzero.models.ratings.settings import RatingSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class SameWords(doctest.OutputChecker):
    """Scores differ a little between machines, and close ones may change places. So figures and order are free."""

    def check_output(self, want, got, optionflags):
        return words(want) == words(got)


def words(output):
    return sorted(re.findall(r"[a-z_-]+", output.lower()))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, run):
    """Blocks marked `python`, `pycon` or `sh` run in order. `console` ones need other files or do not end."""
    runpy.run_path(str(ROOT / "examples" / "shop.py"))
    feed = dz.simulate(2000)
    names = {}
    feed.events.write_csv("events.csv")
    feed.items.write_csv("items.csv")
    feed.events.with_columns(rating=1 + 4 * pl.col("label")).drop("label").write_csv("ratings.csv")
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        if language == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            differences = []
            doctest.DocTestRunner(SameWords(), verbose=False).run(session, out=differences.append, clear_globs=False)
            assert not differences, "".join(differences)
            names = session.globs
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            result = run(*shlex.split(line, comments=True)[1:])
            assert result.code == 0, result.err


def test_the_worked_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "whole_loop.py"))
    assert "10,007 events, has taken over" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "page"),
    [(EngagementSettings, "models.md"), (RatingSettings, "ratings.md"), (ActionSettings, "actions.md")],
)
def test_every_setting_is_documented(settings, page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [name for name in settings.model_fields if f"`{name}" not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_name_headings_that_exist(page):
    links = re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [anchor for path, anchor in links if anchor not in anchors(page.parent / (path or page.name))] == []


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert len(links) > 10
    assert [link for page, link in links if not (page.parent / link).exists()] == []
