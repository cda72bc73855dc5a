"""What a new user's first commands do."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import uv

from tests.helpers import CORPUS, ROOT


def run(*command, **options):
    command = list(map(str, command))
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def test_the_wheel_works_with_the_latest_libraries_that_it_allows(tmp_path):
    """No constraints file is given, so a release of a library that breaks ours shows here."""
    installer, environment = uv.find_uv_bin(), tmp_path / "environment"
    assert run(installer, "venv", "--python", sys.executable, environment).returncode == 0
    installed = run(installer, "pip", "install", "--python", environment, ROOT, cwd=tmp_path)
    if "Failed to fetch" in installed.stderr:
        pytest.skip("the package index is out of reach")
    assert installed.returncode == 0, installed.stderr

    ptb = environment / "bin/ptb"
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    trained = run(ptb, "train", "--config", "test", "--data", CORPUS, cwd=tmp_path, env=env)
    assert "Test perplexity" in trained.stdout, trained.stderr
    assert len(trained.stderr.splitlines()) == 5, trained.stderr  # the header and an epoch
    assert len(run(ptb, "generate", "runs/test", cwd=tmp_path).stdout.split()) > 20
    assert run(environment / "bin/python", "-m", "pip", "--version").returncode == 0  # for PTB
    shutil.rmtree(environment)


def test_every_file_names_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert settings["project"]["requires-python"] == f"=={version}.*"
    assert settings["tool"]["mypy"]["python_version"] == version
    assert settings["tool"]["ruff"]["target-version"] == f"py{version.replace('.', '')}"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("python", ["./newer", "./missing"])
def test_make_names_the_python_that_it_needs(python, tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "newer").write_text("#!/bin/sh\necho Python 3.15.1")
    (tmp_path / "newer").chmod(0o755)
    result = run("make", "train", f"PYTHON={python}", cwd=tmp_path)
    assert result.returncode
    assert "needs Python 3.14" in result.stderr
    assert not (tmp_path / ".venv").exists()
