"""Committing, verifying and pruning restart directories."""

import errno
import json
import os
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

from coupler.rundir.directory import RunDirectory
from coupler.rundir.restarts import COMPONENTS, Restarts
from seamline.errors import SetupError
from seamline.time import parse_date

FIRST, SECOND = (parse_date(text, "noleap") for text in ("2001-02-01", "2001-03-01"))


class SimulatedKill(BaseException):
    pass


class FaultInjector:
    """Makes the n-th operation on files fail. After a kill, so does every later one."""

    countdown, fault = None, None

    @classmethod
    def audit_event(cls, event, arguments):
        if cls.countdown is not None and event in ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir"):
            cls.countdown -= 1
            if cls.countdown == -1 or (cls.countdown < 0 and isinstance(cls.fault, SimulatedKill)):
                raise cls.fault


@pytest.fixture(scope="module")
def injector():
    sys.addaudithook(FaultInjector.audit_event)
    return FaultInjector


def write_staging(run_directory, date, run="ours"):
    staging = run_directory.work / "staging"
    for component in (*COMPONENTS, "output"):
        (staging / component).mkdir(parents=True)
        for name in "ab":
            (staging / component / f"{name}_{date.month if component == 'output' else ''}").write_text(
                f"{run} {component} {date}"
            )
    return staging


def commit_two_restarts(root, run="ours"):
    restarts = Restarts(RunDirectory(root), 0, "noleap")
    for date in (FIRST, SECOND):
        restarts.commit(write_staging(restarts.run_directory, date, run), date, run, {}, {})
    return restarts


@pytest.fixture(params=["one file system", "work on another"])
def storage(request, monkeypatch):
    rename = os.rename

    def rename_within_file_system(source, target):
        if request.param == "work on another" and Path(source).name == "staging":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_within_file_system)


@pytest.mark.usefixtures("storage")
@pytest.mark.parametrize("fault", [SimulatedKill(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_fault_at_any_step_of_a_commit_leaves_complete_restarts_and_their_output(tmp_path, injector, fault):
    latest_dates = set()
    for step in count():
        restarts = Restarts(RunDirectory(tmp_path / str(step)), 0, "noleap")
        restarts.commit(write_staging(restarts.run_directory, FIRST), FIRST, "ours", {}, {})
        staging = write_staging(restarts.run_directory, SECOND)
        injector.countdown, injector.fault = step, fault
        try:
            restarts.commit(staging, SECOND, "ours", {}, {})
            restarts.prune(1)
        except SimulatedKill, OSError, SetupError:
            pass
        finally:
            has_failed, injector.countdown = injector.countdown < 0, None
        for date in restarts.list_dates():
            restarts.verify(date, "ours")
        restarts.release_output()
        latest_dates.add(last := restarts.list_dates()[-1])
        expected = {f"{name}_{month}" for name in "ab" for month in {2, last.month}}
        assert {
            path.name for path in restarts.run_directory.get_output_directory(0).glob("[!.]*")
        } == expected
        if not has_failed:
            break
    assert step > 30
    assert latest_dates == {FIRST, SECOND}
    assert restarts.list_dates() == [SECOND]


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_file_from_another_date_or_run_is_refused_by_name(tmp_path, component):
    ours, theirs = commit_two_restarts(tmp_path / "ours"), commit_two_restarts(tmp_path / "theirs", "theirs")
    target = ours.get_path(SECOND) / component / "a_"
    for source in (ours.get_path(FIRST), theirs.get_path(SECOND)):
        shutil.copyfile(source / component / "a_", target)
        with pytest.raises(
            SetupError,
            match=f"{component}/a_ does not match its checksum.* continue from the restart of 2001-02-01",
        ):
            ours.verify(SECOND, "ours")
    target.unlink()
    with pytest.raises(SetupError, match=f"{component}/a_ is missing"):
        ours.verify(SECOND, "ours")


def test_foreign_or_unreadable_restarts_are_refused(tmp_path):
    ours, theirs = commit_two_restarts(tmp_path / "ours"), commit_two_restarts(tmp_path / "theirs", "theirs")
    for source, message in {
        theirs.get_path(SECOND): "another run",
        ours.get_path(FIRST): "m00 on 2001-02-01",
    }.items():
        shutil.copytree(source, ours.get_path(SECOND), dirs_exist_ok=True)
        with pytest.raises(SetupError, match=message):
            ours.verify(SECOND, "ours")
    (ours.get_path(FIRST) / "ocean" / "unlisted").touch()
    with pytest.raises(SetupError, match="holds ocean/unlisted"):
        ours.verify(FIRST, "ours")
    for content, message in {
        "{": "no readable manifest",
        json.dumps({"version": 9}): "format version 9",
    }.items():
        (ours.get_path(SECOND) / "manifest.json").write_text(content)
        with pytest.raises(SetupError, match=message):
            ours.verify(SECOND, "ours")
