import re
from base64 import b64decode
from dataclasses import dataclass
from html import unescape

import pytest


@dataclass
class Page:
    html: str

    @property
    def titles(self):
        return [unescape(title) for title in re.findall("<h2>(.*)</h2>", self.html)]

    @property
    def plots(self):
        return [b64decode(data).decode() for data in re.findall('base64,([^"]*)', self.html)]

    def text(self, title):
        section = self.html.split(f"<h2>{title}</h2>")[1].split("</section>")[0]
        return " ".join(unescape(re.sub("<[^>]*>", " ", section)).split())


@pytest.fixture
def page(tmp_path):
    """Write a report, and give it back to be searched."""

    def make(subject, *further):
        subject.report(tmp_path / "report.html", *further)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return make
