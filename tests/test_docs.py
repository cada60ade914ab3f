"""The manual's programs run, and its links lead somewhere."""

import re
import sys

import pytest

from tests.helpers import ROOT, output_of

PAGES = {
    path.name: path
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}
OUTPUTS = {
    "README.md": [r"tick\n.*SIGTERM from pid \d+\n.*"],
    "asyncio.md": [r"signal 15 from pid \d+\n"],
    "guide.md": [r"b'hello'\n"],
    "libevent.md": [r"fired True\n"],
    "service.md": [r"b'HELLO\\n'\n"],
    "signals.md": [r"signalfd None\n"],
    "uloop.md": [r"pending: False\n"],
}


@pytest.mark.parametrize("page", PAGES)
def test_programs(page, tmp_path):
    programs = re.findall(r"```python\n(.*?)```", PAGES[page].read_text(), re.DOTALL)
    for program, expected in zip(programs, OUTPUTS.get(page, []), strict=True):
        output = output_of([sys.executable, "-W", "error", "-c", program], cwd=tmp_path)
        assert re.fullmatch(expected, output, re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
