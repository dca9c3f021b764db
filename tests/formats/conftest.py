import pytest

import relaxmpi as rx

from support import ROOT


@pytest.fixture
def load(tmp_path):
    def from_text(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rx.load_graph(tmp_path / name, **options)

    return from_text


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
