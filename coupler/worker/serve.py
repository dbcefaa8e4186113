"""The worker's request loop. It has no notion of legs: each request names what to restore and to save."""

import os
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from atmos_adapter.forecasts import perturb_restored_state, require_forecast, set_forecast_start
from atmos_adapter.interface import Atmosphere
from atmos_adapter.registry import load_atmosphere, require_start
from coupler.config.settings import RunSettings
from coupler.rundir.directory import RunDirectory
from coupler.rundir.logs import open_log
from coupler.rundir.run_yaml import read_settings
from coupler.transport.client import as_seamline_error, join_launch, run_under_supervisor, wait_for_launch
from coupler.transport.launch import Launch, write_description
from coupler.transport.messages import StepReply, StepRequest
from coupler.worker.pipeline import run_pipeline
from seamline.errors import RunError, SeamlineError, SetupError
from seamline.fields import Fields
from seamline.time import Window, format_date, parse_date

_PROCESS_NAME = "The worker"


def _load_atmosphere(run_directory: RunDirectory, settings: RunSettings) -> Atmosphere[Any]:
    section = settings.atmosphere
    atmosphere = load_atmosphere(
        section.model, section.model_extra or {}, settings.period, run_directory.run_yaml
    )
    cold_start_dates = {
        spec.period.start
        for spec in settings.list_members()
        if not spec.initial_atmosphere
        and not any(run_directory.get_restart_directory(spec.index).glob("[0-9]*/atmosphere"))
    }
    for date in settings.starts:
        if settings.hindcast:
            require_forecast(atmosphere, date, settings.members if date in cold_start_dates else 0)
        if date in cold_start_dates:
            require_start(atmosphere, date)
    return atmosphere


def describe(run_directory: RunDirectory, overrides: Sequence[str], path: Path) -> None:
    """Load the atmosphere as a run would, and write its description to `path`."""
    write_description(
        path, _load_atmosphere(run_directory, read_settings(run_directory, overrides)).description
    )


def serve(
    run_directory: RunDirectory, launch_name: str | None, worker_index: int = 0, gpu_index: int | None = None
) -> None:
    """Step the atmosphere on request until the supervisor ends. `gpu_index` indexes CUDA_VISIBLE_DEVICES."""
    if gpu_index is not None:
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = (
            str(gpu_index)
            if visible_devices is None
            else "".join(visible_devices.split(",")[gpu_index : gpu_index + 1])
        )
    launch_name = launch_name or wait_for_launch(
        run_directory, read_settings(run_directory).health.startup_deadline.seconds
    )
    launch, settings = join_launch(run_directory, launch_name)
    if not 0 <= worker_index < settings.workers:
        raise SetupError(
            f"The run has no worker {worker_index}: workers={settings.workers}.",
            f"Pass --number from 0 to {settings.workers - 1}.",
        )
    try:
        launch.get_worker_status(worker_index).directory.mkdir()
    except FileExistsError:
        raise SetupError(
            f"{run_directory.root} has a worker {worker_index} already.",
            "To start your own, use `seamline run --no-worker`.",
        ) from None
    logger = open_log(run_directory, f"worker-{worker_index}")
    with run_under_supervisor(
        launch,
        launch.get_worker_status(worker_index),
        _PROCESS_NAME,
        logger,
        settings.health.heartbeat_deadline.seconds,
    ):
        atmosphere = _load_atmosphere(run_directory, settings)
        launch.publish_description(atmosphere.description, worker_index)
        logger.info(
            "atmosphere loaded", name=atmosphere.description.name, **atmosphere.description.provenance
        )
        worker, requests = Worker(launch, atmosphere), launch.get_request_queue(worker_index)
        with requests.watch_directory():
            run_pipeline(requests.iter_messages(), worker.compute_replies, worker.send_reply)


@dataclass
class _MemberState:
    attempt: int
    state: Any = None
    next_window: str | None = None  # the start of the window that `state` can step, from `format_date`
    early_requests: dict[str, StepRequest] = field(default_factory=dict)  # by window


class Worker:
    """Holds one model and a state per member. Members are not batched, so their results are independent."""

    def __init__(self, launch: Launch, atmosphere: Atmosphere[Any]) -> None:
        self._launch, self._atmosphere = launch, atmosphere
        self._members: dict[int, _MemberState] = {}

    def compute_replies(self, request: StepRequest) -> Iterator[StepReply]:
        """Step `request` and any buffered successors. A request that arrives out of order is buffered."""
        member = self._members.get(request.member)
        if member is None or request.attempt > member.attempt:
            self._free_ended_members()
            member = self._members[request.member] = _MemberState(request.attempt)
        if request.attempt < member.attempt:
            return  # a stale request of an earlier attempt
        member.early_requests[request.window] = request
        if request.cold_start or request.restore_directory:
            member.next_window = request.window
        while member.next_window in member.early_requests:
            yield self._compute_reply(member, member.early_requests.pop(member.next_window))

    def _free_ended_members(self) -> None:
        """Forget the members whose reply queue the supervisor has deleted."""
        for index in list(self._members):
            try:
                self._launch.get_reply_queue(index).directory.stat()
            except FileNotFoundError:
                del self._members[index]

    def _compute_reply(self, member: _MemberState, request: StepRequest) -> StepReply:
        try:
            output, failure = self._step(member, request), None
        except Exception as error:
            if not isinstance(error, SeamlineError | OSError):
                # A new worker is the safer recovery, but in a hindcast set it would discard other forecasts.
                if not request.forecast_start:
                    raise
                traceback.print_exc()
            output, failure = {}, as_seamline_error(error, _PROCESS_NAME)
        return StepReply(request.attempt, request.member, request.window, output, failure)

    def send_reply(self, reply: StepReply) -> None:
        queue = self._launch.get_reply_queue(reply.member)
        try:
            queue.send(reply)
        except Exception:
            if queue.directory.exists():  # otherwise the member has failed, with this step in progress
                raise

    def _step(self, member: _MemberState, request: StepRequest) -> Fields:
        atmosphere, root = self._atmosphere, self._launch.run_directory.root
        calendar, surface = atmosphere.description.calendar, request.fields
        start = parse_date(request.window, calendar)
        if request.forecast_start:
            set_forecast_start(atmosphere, parse_date(request.forecast_start, calendar))
        if request.cold_start:
            member.state = atmosphere.start(start, request.seed)
        if request.restore_directory:
            member.state = atmosphere.restore(root / request.restore_directory)
        if request.perturbation_seed is not None:
            member.state, surface = perturb_restored_state(
                atmosphere, member.state, surface, request.perturbation_seed
            )
        window = Window(start, start + atmosphere.description.step)
        member.state, output = atmosphere.advance(member.state, surface, window)
        if request.save_directory:
            (root / request.save_directory).mkdir()
            atmosphere.save(member.state, root / request.save_directory)
        member.next_window = format_date(window.end)
        return self._validate_output(output)

    def _validate_output(self, output: Fields) -> Fields:
        description = self._atmosphere.description
        names = [*description.provides, *description.extra]
        for name in names:
            if name not in output or np.shape(output[name]) != description.grid.shape:
                raise RunError(f"{description.name} returned no {name} with shape {description.grid.shape}.")
        # A masked value must reach the router's check as NaN, not as the underlying data.
        # astype copies: the adapter may reuse its arrays while the reply is still being written.
        return {name: np.ma.filled(output[name].astype(np.float32), np.nan) for name in names}
