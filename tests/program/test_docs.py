"""The manual's code is code that is built, and its links and lists are whole."""

import re
import sys

import pytest
from conftest import BUILD, ROOT, example, require_python_module, run, tdm

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


def squeezed(text):
    return "".join(text.split())


def test_cpp_is_quoted_from_built_sources():
    sources = [*ROOT.glob("examples/*.h*"), *ROOT.glob("tests/consumer/*")]
    built = [squeezed(each.read_text()) for each in sources]
    assert len(blocks("cpp")) >= 10
    assert [code for code in blocks("cpp") if not any(squeezed(code) in s for s in built)] == []


@pytest.mark.parametrize("code", blocks("python"), ids=range(len(blocks("python"))))
def test_python_runs(code):
    require_python_module()
    run(sys.executable, "-B", "-c", code, cwd=BUILD / "python")


def test_json_and_csv_are_read():
    (fields,) = blocks("json")
    tdm("desc", "check", "--strict", "-", input=fields)
    (table,) = blocks("csv")
    plan = tdm("plan", "--shape", "16x2112x7168", "--arch", "sm_90", "--table", "-", input=table)
    assert table.split(",")[-3] in plan.stdout


def test_the_readme_shows_the_real_report():
    report = tdm("sim", "--", example("08_broken_pipeline"), status=1, cwd=ROOT).stderr
    assert squeezed(report) in squeezed(PAGES[0].read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_rule_is_listed():
    rules = re.findall(
        r'\{"([\w-]+)",\s+severity::(\w+)', (ROOT / "include/tdm/rules.hpp").read_text()
    )
    page = (ROOT / "docs/descriptors.md").read_text()
    assert len(rules) > 30
    assert [rule for rule in rules if "| `{}` | {} |".format(*rule) not in page] == []
