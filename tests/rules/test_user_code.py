"""The code that a <python> function runs is the code that its version names."""

import hashlib
import os
import py_compile
import sys

import pytest

from airflow_rdb2mongo.rules.functions import find_function


def write(folder, files):
    """Always with the same time, as for two edits within a second."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))
    return folder


@pytest.mark.parametrize("is_on_path", [False, True])
@pytest.mark.parametrize(
    ("call", "edited", "files"),
    [
        ("rate:f", "rate.py", {}),
        ("m:f", "rate.py", {"m.py": "from rate import f"}),
        ("m:f", "rate.py", {"m.py": "def f(x):\n    import rate\n    return rate.f(x)"}),
        ("m:f", "rate.py", {"m.py": "import importlib\nf = importlib.import_module('rate').f"}),
        ("p.m:f", "p/rate.py", {"p/__init__.py": "", "p/m.py": "from . import rate\nf = rate.f"}),
        ("m:f", "p/q/rate.py", {"m.py": "from p.q.rate import f"}),
    ],
)
def test_an_edit_changes_the_code_and_its_version_together(tmp_path, monkeypatch, call, edited, files, is_on_path):
    folder = write(tmp_path / "code", files | {edited: "def f(x): return x * 7", "other.py": ""})
    py_compile.compile(folder / edited)
    mappings = folder
    if is_on_path:
        monkeypatch.syspath_prepend(folder)
        mappings = tmp_path
    old = find_function(call, mappings)
    write(folder, {"other.py": "# edited"})
    assert find_function(call, mappings) == old
    write(folder, {edited: "def f(x): return x * 9"})
    new = find_function(call, mappings)
    assert (old.call(1), new.call(1), old.call(1)) == (7, 9, 7)
    assert new.version != old.version
    assert not {"m", "p", "rate"} & set(sys.modules)


def test_two_mappings_may_have_modules_of_one_name(tmp_path):
    lazy = "def f(x):\n    from rate import RATE\n    return RATE"
    first, second = (
        find_function("m:f", write(tmp_path / str(rate), {"m.py": lazy, "rate.py": f"RATE = {rate}"}))
        for rate in (1, 2)
    )
    assert [first.call(0), second.call(0), first.call(0)] == [1, 2, 1]


def test_an_unchanged_module_runs_once_and_libraries_are_shared(tmp_path):
    text = "import json, numpy\nseen = []\ndef f(x):\n    seen.append(x)\n    return seen, json, numpy"
    write(tmp_path, {"m.py": text, "json.py": "raise SystemExit"})
    find_function("m:f", tmp_path).call(1)
    again = find_function("m:f", tmp_path)
    assert again.call(2) == ([1, 2], sys.modules["json"], sys.modules["numpy"])
    assert again.version == hashlib.sha256(text.encode()).hexdigest()


def test_a_module_that_is_not_in_the_version_does_not_run(tmp_path):
    write(tmp_path, {"m.py": "def f(name): return __import__(name)", "rate.py": ""})
    with pytest.raises(ImportError, match='Import it at the top of "m"'):
        find_function("m:f", tmp_path).call("rate")


def test_an_installed_module_keeps_the_version_that_it_was_loaded_with(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "site-packages", {"installed_rate.py": "def f(x): return 7"}))
    old = find_function("installed_rate:f", tmp_path)
    write(tmp_path / "site-packages", {"installed_rate.py": "def f(x): return 9"})
    new = find_function("installed_rate:f", tmp_path)
    assert (new.version, new.call(0)) == (old.version, 7)
    del sys.modules["installed_rate"]
