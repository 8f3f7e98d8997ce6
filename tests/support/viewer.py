"""A viewer in this process, and a reader of its pages."""

from contextlib import contextmanager

import httpx

from studyledger.analyses.viewer.server import serve
from support.report_ledgers import Page


class Reader:
    def __init__(self, client):
        self.client, self.address = client, str(client.base_url)

    def page(self, path="", status=200, **query):
        response = self.client.get(path, params=query or None)
        while response.status_code == 503:  # It is still loading.
            response = self.client.get(path, params=query or None)
        assert response.status_code == status, response.text[-500:]
        return Page(response.text)

    def text(self, path="", **query):
        return self.page(path, **query).text

    def units(self, **query):
        links = [httpx.URL(link["href"]) for link in self.page("units", **query).all("a")]
        return [link.params["name"] for link in links if link.path == "unit"]


@contextmanager
def reading(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
        yield Reader(client)


@contextmanager
def viewing(ledger, **options):
    with serve(ledger, **options) as address, reading(address) as reader:
        yield reader
