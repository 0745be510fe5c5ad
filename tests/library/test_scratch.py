import tempfile

from mahal.tables.scratch import PREFIX, remove_abandoned_folders, scratch_folder


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, foreign = tmp_path / f"{PREFIX}old", tmp_path / "other"
    with scratch_folder() as in_use:
        for folder in abandoned, foreign, in_use:
            folder.mkdir(exist_ok=True)
            (folder / "cells").write_text("1,2")
        (tmp_path / f"{PREFIX}link").symlink_to(foreign)
        (abandoned / "link").symlink_to(foreign / "cells")
        remove_abandoned_folders()
        assert not abandoned.exists()
        assert (in_use / "cells").read_text() == (foreign / "cells").read_text() == "1,2"
    assert not in_use.exists()
