import pytest

from tests.plugin.project import Project


@pytest.fixture
def project(tmp_path, upstream, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return Project(tmp_path, upstream)
