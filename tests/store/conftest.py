import pytest

from abi_fast.model import model
from abi_fast.store import filling, table


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """So that a small store has many chunks, and stays on disk as a large one does."""
    monkeypatch.setattr(model, "CHUNK_VALUES", 256)
    monkeypatch.setattr(filling, "CHUNK_VALUES", 256)
    monkeypatch.setattr(table, "RESIDENT_VALUES", 64)
