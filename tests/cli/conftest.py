import pytest


@pytest.fixture(autouse=True)
def cached_bytecode(monkeypatch):
    """Or else each command would compile the whole package, which takes longer than its work."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
