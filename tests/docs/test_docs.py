import dataclasses
import json
import re
import shutil

import jsonschema
import pytest
import yaml

from mockclaude import MockClaude
from mockclaude.api.catalog.models import Model
from tests.docs.examples import examples_in
from tests.support import OLD_SDK, ROOT, run_agent
from tests.tools.generate_docs import PAGES

DOCS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
APP = (ROOT / "docs/examples/my_app.py").read_text(encoding="utf-8")
SHOP = (ROOT / "docs/examples/shop.py").read_text(encoding="utf-8")
LIVE_TEST = """
import anthropic

def test_it():
    client = anthropic.Anthropic(api_key="fake", base_url="https://mockclaude.invalid")
    client.messages.create(model="claude-opus-4-8", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
"""


@pytest.mark.parametrize("name", ["reference/rules.md", "reference/situations.md"])
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), (
        "run python -m tests.tools.generate_docs"
    )


def test_the_published_schema_is_current():
    """By its fields, since pydantic's versions spell a schema differently."""

    def fields(schema):
        return {name: list(part.get("properties", {})) for name, part in {**schema["$defs"], "": schema}.items()}

    published = json.loads((ROOT / "docs/scenario.schema.json").read_text(encoding="utf-8"))
    assert fields(published) == fields(json.loads(PAGES["scenario.schema.json"]())), (
        "run python -m tests.tools.generate_docs"
    )


def test_the_python_examples_pass_also_when_shaken(pytester):
    left_out = {"tutorial", "other-programs"}  # tests/packaging and tests/clients run these
    if OLD_SDK:
        left_out.add("replies")  # it uses newer helpers
    pages = {
        f"test_{page.stem.replace('-', '_')}": "\n".join(examples_in(page))
        for page in DOCS
        if page.stem not in left_out
    }
    pytester.makepyfile(my_app=APP, shop=SHOP, **{name: code for name, code in pages.items() if code})
    shutil.copytree(ROOT / "cassettes", pytester.path / "cassettes")
    count = sum(code.count("def test_") for code in pages.values())
    result = pytester.runpytest_subprocess("--mockclaude-shake=3", "-W", "error::mockclaude.MockClaudeWarning")
    assert result.ret == 0 and result.parseoutcomes()["passed"] > count


@pytest.mark.parametrize("page", ["README.md", "docs/how-to/shake.md"])
def test_the_tutorials_fault_is_the_one_that_other_pages_show(page):
    _, *shown = examples_in(ROOT / page, "console")[0].splitlines()
    assert "\n".join(shown[:3]) in (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_settings_for_ci_stop_a_live_call_and_say_so_in_junit(pytester):
    [settings] = examples_in(ROOT / "docs/how-to/ci.md", "toml")
    pytester.makepyprojecttoml(settings)
    pytester.makepyfile(shop=SHOP, test_shop=examples_in(ROOT / "README.md")[0])
    pytester.makepyfile(test_live=LIVE_TEST)
    pytester.runpytest_subprocess("--junitxml=report.xml").assert_outcomes(passed=1, failed=1)
    assert "[live-api-blocked]" in (pytester.path / "report.xml").read_text(encoding="utf-8")


def test_the_scenario_example(tmp_path):
    [text] = examples_in(ROOT / "docs/how-to/script.md", "yaml")
    jsonschema.validate(
        yaml.safe_load(text), json.loads((ROOT / "docs/scenario.schema.json").read_text(encoding="utf-8"))
    )
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    assert run_agent(MockClaude(scenario=tmp_path / "a.yaml").client())[-1].content[0].text == "It is 31°C."


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)


def test_the_readme_links_every_page():
    table = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in DOCS[1:] if f"({page.relative_to(ROOT).as_posix()})" not in table] == []


def test_every_fact_of_a_model_is_listed():
    page = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    listed = re.findall(r"`(\w+)`", page.partition("| about | facts |")[2].partition("\n\n")[0])
    assert set(listed) == {field.name for field in dataclasses.fields(Model)} - {"id"}
