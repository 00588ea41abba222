"""The folder of compiled code is closed to other users, and bounded."""

import os
import sys

import pytest

from bayes_fl.utils import compiled_code_cache
from bayes_fl.utils._compiled_cache import private_folder, trim

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="owners, modes and XDG_CACHE_HOME")


@pytest.fixture
def top(tmp_path):
    return tmp_path / "cache/bayes-fl"


def test_it_is_closed_whatever_the_umask(top):
    before = os.umask(0)
    try:
        folder = private_folder(top, "compiled", "cpu")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in (folder, folder.parent, top, top.parent)} == {
        0o700
    }


def test_it_is_emptied_only_if_it_was_open(top):
    folder = private_folder(top, "compiled", "cpu")
    (folder / "entry").touch()
    top.chmod(0o777)
    assert (
        list(private_folder(top, "compiled", "cpu").iterdir())
        and top.stat().st_mode & 0o777 == 0o700
    )
    folder.chmod(0o775)
    assert not list(private_folder(top, "compiled", "cpu").iterdir())


@pytest.mark.skipif(
    sys.platform == "linux" and os.geteuid() != 0, reason="only root can give a folder away"
)
@pytest.mark.parametrize("name", ["..", ".", "compiled", "compiled/cpu"])
def test_another_users_folder_is_refused(top, name):
    (private_folder(top, "compiled", "cpu") / "entry").touch()
    os.chown(top / name, 12345, -1)
    with pytest.raises(PermissionError):
        private_folder(top, "compiled", "cpu")
    assert (top / "compiled/cpu/entry").exists()


def test_a_folder_that_others_could_swap_is_refused(top):
    top.parent.mkdir()
    top.parent.chmod(0o777)
    with pytest.raises(PermissionError):
        private_folder(top, "compiled")
    top.parent.chmod(0o1777)
    assert private_folder(top, "compiled").is_dir()


def test_a_link_may_move_the_whole_cache_but_not_lead_out_of_it(top, tmp_path):
    for name in ("cache", "scratch", "work"):
        (tmp_path / name).mkdir()
    top.symlink_to(tmp_path / "scratch")
    (top / "compiled").symlink_to(tmp_path / "work")
    with pytest.raises(PermissionError):
        private_folder(top, "compiled", "cpu")
    (top / "compiled").unlink()
    assert private_folder(top, "compiled", "cpu") == tmp_path / "scratch/compiled/cpu"


def test_trimming_keeps_what_was_used_last(tmp_path):
    (tmp_path / "other").mkdir()
    for name, used, written in (
        ("old", 1, 1),
        ("other/new", 5, 5),
        ("read", 9, 0),
        ("other/old", 2, 2),
    ):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (used, written))
    trim(tmp_path, 250)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"new", "read"}


def test_the_command_deletes_old_entries_and_holds_to_its_limit(monkeypatch, top):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(top.parent)})
    unvetted = top / "compiled/0123456789abcdef0123"
    unvetted.mkdir(parents=True)
    (unvetted / "jit_loss-1-cache").touch()
    with compiled_code_cache():
        large = top / os.environ["JAX_COMPILATION_CACHE_DIR"] / "jit_large-1-cache"
        large.touch()
        os.truncate(large, 10**9)
    assert not unvetted.exists() and not large.exists()


def test_nothing_is_cached_where_no_folder_can_be_made(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "file")})
    with compiled_code_cache():
        assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def test_a_folder_of_the_users_choice_is_left_alone(monkeypatch, top):
    chosen = {"XDG_CACHE_HOME": str(top.parent), "JAX_COMPILATION_CACHE_DIR": "mine"}
    monkeypatch.setattr(os, "environ", chosen)
    with compiled_code_cache():
        assert chosen["JAX_COMPILATION_CACHE_DIR"] == "mine" and not top.parent.exists()
