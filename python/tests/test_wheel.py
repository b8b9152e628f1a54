"""The wheel, as a new user installs it."""

import ast
import os
import subprocess
import sys

import pytest
from harness import ROOT, snippets

[(README_SNIPPET, _)] = snippets("README.md")


def build(directory, **env):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(command, cwd=ROOT / "python", env={**os.environ, **env}, check=True)
    [wheel] = directory.glob("*.whl")
    return wheel


def install(wheel, directory):
    """Return a function that runs a program of a fresh environment, with only that on PATH."""
    scripts = directory / "venv/bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", scripts.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", wheel], check=True)
    (directory / "snippet.py").write_text(README_SNIPPET, encoding="utf-8")
    settings = {"cwd": directory, "env": {"PATH": scripts}, "capture_output": True, "text": True}
    return lambda program, *args: subprocess.run([scripts / program, *args], **settings)


@pytest.mark.timeout(600)  # it may compile the command from nothing
def test_wheel_runs_the_readme_without_go_or_a_daemon(tmp_path):
    wheel = build(tmp_path, SHUFFLED_WHEEL_VERSION="1.2.3-test")
    assert not wheel.name.endswith("-any.whl")
    run = install(wheel, tmp_path)
    assert len(README_SNIPPET.splitlines()) < 10
    done = run("python", "snippet.py")
    assert (done.returncode, done.stderr) == (0, "")
    counts = [pair for line in done.stdout.splitlines() for pair in ast.literal_eval(line).items()]
    assert sorted(counts) == [("be", 2), ("not", 1), ("or", 1), ("to", 2)]
    assert "1.2.3-test" in run("shuffled", "--version").stdout


def test_without_go_the_client_comes_alone_and_says_so_when_it_matters(tmp_path):
    wheel = build(tmp_path, PATH=str(tmp_path))
    assert wheel.name.endswith("-py3-none-any.whl")
    run = install(wheel, tmp_path)
    assert run("python", "-c", "import shuffled; print(shuffled.consumer_of(1, 1))").stdout == "0\n"
    for args in (["snippet.py"], ["-m", "shuffled"]):
        done = run("python", *args)
        assert done.returncode == 1
        assert "needs the shuffled command" in done.stderr


def test_platform_wheel_is_never_built_without_its_command(tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        build(tmp_path, PATH=str(tmp_path), SHUFFLED_WHEEL_PLATFORM="linux_arm64")
