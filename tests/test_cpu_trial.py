"""The trial of the CPU's kernels on an unknown jax. Small programs stand in for the child."""

import pytest

from bre_jax.engine.cpu import fusion, trial
from bre_jax.engine.forms import forms_for

BEGIN = f"print({trial.BEGUN!r}, flush=True); "
WORKS = BEGIN + f"print({trial.WORK!r})"
NO_CORE = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Says whether a new process would use the kernels, if its child ran this code."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(fusion, "ENABLED", True)
    monkeypatch.setattr(fusion, "IS_TESTED", False)

    def has_kernels(code=None):
        if code is not None:
            monkeypatch.setattr(trial, "_CHILD", ["-S", "-c", code])
        trial._pass_trial.cache_clear()
        return forms_for("cpu")[-1].backend is not None

    yield has_kernels
    trial._pass_trial.cache_clear()


def test_a_pass_is_remembered_for_that_release_only(new_process, monkeypatch):
    assert new_process(WORKS)
    assert new_process(BEGIN + "raise SystemExit('no')")
    monkeypatch.setattr(trial.jaxlib, "__version__", "9.9")
    with pytest.warns(UserWarning, match="kernels are off"):
        assert not new_process()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise SystemExit('the runs differ')", "they failed with 'the runs differ'"),
        (NO_CORE + "os.abort()", r"XLA crashed \(SIGABRT\)"),
    ],
)
def test_a_failure_is_remembered_and_told_once_in_each_process(new_process, code, cause):
    for child in (BEGIN + code, WORKS):
        with pytest.warns(UserWarning, match=f"kernels are off .* {cause}.* delete .*cpu-kernels"):
            assert not new_process(child)
        assert not trial.kernels_work()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import absent", "could not be made: .*No module named"),
        (BEGIN + "raise MemoryError", "could not be made: 'MemoryError'"),
        (BEGIN + "import os; os.kill(os.getpid(), 9)", "was killed"),
    ],
)
def test_a_trial_that_says_nothing_of_the_kernels_is_made_again(new_process, code, cause):
    with pytest.warns(UserWarning, match=f"kernels are off .* {cause}.* try again"):
        assert not new_process(code)
    assert new_process(WORKS)


def test_a_child_that_hangs_is_given_up(new_process, monkeypatch):
    monkeypatch.setattr(trial, "_SECONDS", 0.05)
    with pytest.warns(UserWarning, match="took over 0.05 seconds"):
        assert not new_process("import signal; signal.pause()")


@pytest.mark.parametrize("damage", [b"", b"wor", b"fail: cut sho", b"\xff\0\n", b"maybe\n"])
def test_a_damaged_verdict_is_replaced(new_process, damage):
    trial._file().parent.mkdir()
    trial._file().write_bytes(damage)
    assert new_process(WORKS)
    assert trial._file().read_text() == "work\n"


def test_a_cache_that_cannot_be_written_does_no_harm(new_process):
    trial._file().parent.write_text("a file, where the folder should be")
    assert new_process(WORKS)


@pytest.mark.parametrize(("setting", "value"), [("IS_TESTED", True), ("ENABLED", False)])
def test_a_tested_release_and_the_users_choice_need_no_trial(
    new_process, monkeypatch, setting, value
):
    monkeypatch.setattr(fusion, setting, value)
    assert new_process(BEGIN + "raise SystemExit('no')") == value
    assert not trial._file().exists()


@pytest.mark.slow
def test_the_real_trial_passes(new_process):
    assert new_process()
