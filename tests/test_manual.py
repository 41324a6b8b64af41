"""Every link into the manual leads somewhere: from its own pages, from what is shipped, and from released alerts."""

import re

import pytest

from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# The rules of 0.1.0 and 0.2.0 link each of these to docs/alerts.md#<name in lower case>.
RELEASED_ALERTS = [
    "KafkaLagExporterAbsent",
    "KafkaLagExporterTargetDown",
    "KafkaLagExporterDown",
    "KafkaLagExporterStale",
    "KafkaLagExporterIncomplete",
    "KafkaConsumerLate",
    "KafkaConsumerLagRising",
    "KafkaConsumerStalled",
    "KafkaConsumerStopped",
    "KafkaConsumerLeftTopic",
    "KafkaConsumerNeverCommits",
    "KafkaConsumerBacklogOld",
    "KafkaConsumerRetentionAtRisk",
    "KafkaConsumerRecordsLost",
    "KafkaConsumerCommitAhead",
    "KafkaConsumerAbandoned",
    "KafkaTransactionHanging",
]
# The released chart, rules and source name these pages.
RELEASED_PAGES = ["alerts.md", "causes.md", "deploying.md", "from-kafka-lag-exporter.md", "settings.md"]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Those that GitHub makes of the headings, and those that are written out."""
    text = prose(page)
    headings = re.findall(r"^#+ (.+)$", text, re.MULTILINE)
    made = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="([^"]+)">', text))


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", ROOT / "benchmarks/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_what_is_shipped_names_only_pages_that_exist():
    files = [
        file
        for folder in ("src", "deploy", "grafana")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".js", ".json", ".yml", ".yaml", ".tpl", ".txt")
    ]
    links = {link for file in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())}
    assert "docs/runbooks.md#kafkaconsumerlate" in links
    assert [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_links_of_released_versions_still_work():
    assert [name for name in RELEASED_PAGES if not (ROOT / "docs" / name).exists()] == []
    alerts = (ROOT / "docs/alerts.md").read_text()
    for name in RELEASED_ALERTS:
        assert f'<a id="{name.lower()}"></a>[{name}](runbooks.md#{name.lower()})' in alerts
