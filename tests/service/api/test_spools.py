from pathlib import Path

from app.api.spools import Spool


def test_a_python_without_files_in_memory_uses_a_temporary_file_and_removes_it(monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    spool = Spool()
    spool.write("job", [b"body"])
    with spool.address.open() as file:
        assert file.read().endswith(b"body")
    assert spool.read() == "job"
    spool.close()
    assert not Path(spool.address.path).exists()
