"""The files that one launch of the supervisor shares with its routers and workers."""

import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from coupler.config.members import MemberSpec
from coupler.rundir.directory import RunDirectory, format_member_name
from coupler.rundir.legs import Leg
from coupler.transport.file_queue import FORMAT_VERSION, FileQueue
from coupler.transport.messages import (
    LegSummary,
    RouterProgress,
    StepReply,
    StepRequest,
    deserialize_error,
    serialize_error,
)
from seamline.description import Description
from seamline.errors import SeamlineError, SetupError
from seamline.grid import CurvilinearGrid, LatLonGrid
from seamline.storage import CorruptFileError, read_json_or_empty, write_json
from seamline.tensors import read_tensors, write_tensors
from seamline.time import Window, format_date, parse_date


def write_description(path: Path, description: Description) -> None:
    header = vars(description) | {"grid": None, "step": description.step.total_seconds()}
    arrays = {name: getattr(description.grid, name) for name in ("lon", "lat", "land_fraction")}
    write_tensors(path, FORMAT_VERSION, arrays, header)


def read_description(path: Path) -> Description:
    arrays, header = read_tensors(path, FORMAT_VERSION)
    header["grid"], header["provides"] = LatLonGrid(**arrays), tuple(header["provides"])
    header["step"] = timedelta(seconds=header["step"])
    return Description(**header)


@dataclass(frozen=True)
class ProcessStatusDirectory:
    """The files in which one process reports its heartbeat, its result or its failure."""

    directory: Path

    @property
    def heartbeat(self) -> Path:
        return self.directory / "heartbeat.json"

    def read_progress(self) -> tuple[int, RouterProgress] | None:
        """Return a router's heartbeat count and progress, or None if its heartbeat cannot be read."""
        if not (content := read_json_or_empty(self.heartbeat)):
            return None
        names = RouterProgress.__dataclass_fields__.keys() & content.keys()
        return content["count"], RouterProgress(**{name: content[name] for name in names})

    def write_summary(self, summary: LegSummary, *, final: bool = False) -> None:
        write_json(self.directory / "summary.json", {"final": final, "summary": vars(summary)})

    def read_summary(self, *, final: bool = False) -> LegSummary | None:
        """Return a router's latest summary, if any. With `final`, only that of a completed leg."""
        content = read_json_or_empty(self.directory / "summary.json")
        return LegSummary(**content["summary"]) if content and (content["final"] or not final) else None

    def record_failure(self, error: SeamlineError) -> None:
        write_json(self.directory / "failure.json", serialize_error(error))

    def read_failure(self) -> SeamlineError | None:
        record = read_json_or_empty(self.directory / "failure.json")
        return deserialize_error(record) if record else None


@dataclass(frozen=True)
class Launch:
    """Its files hold paths relative to the run directory, which the GPU node may mount at another path."""

    run_directory: RunDirectory
    name: str
    workers: int = 1

    @property
    def root(self) -> Path:
        return self.run_directory.launches / self.name

    @property
    def transport_directory(self) -> Path:
        return self.root / "link"

    def get_worker_status(self, worker: int) -> ProcessStatusDirectory:
        return ProcessStatusDirectory(self.transport_directory / f"worker-{worker}")

    def get_router_status(self, member: int, attempt: int) -> ProcessStatusDirectory:
        return ProcessStatusDirectory(
            self.transport_directory / format_member_name(member) / f"router-{attempt}"
        )

    def get_worker_index(self, member: int) -> int:
        return member % self.workers

    def get_request_queue(self, worker: int = 0) -> FileQueue[StepRequest]:
        return FileQueue(self.transport_directory / f"surface-{worker}", StepRequest)

    def get_reply_queue(self, member: int) -> FileQueue[StepReply]:
        return FileQueue(self.transport_directory / format_member_name(member) / "air", StepReply)

    def create(self) -> None:
        for worker in range(self.workers):
            self.get_request_queue(worker).directory.mkdir(parents=True)

    def remove_member(self, member: int) -> None:
        """Delete the queue and the status files of a member that has ended. Its worker then frees its state."""
        shutil.rmtree(self.transport_directory / format_member_name(member), ignore_errors=True)

    def get_relative_path(self, path: Path) -> str:
        return str(path.relative_to(self.run_directory.root))

    def publish_description(self, description: Description, worker: int = 0) -> None:
        write_description(self.transport_directory / f"atmosphere-{worker}.safetensors", description)

    def read_description(self, worker: int = 0) -> Description | None:
        """Return None until the worker has loaded the atmosphere."""
        try:
            return read_description(self.transport_directory / f"atmosphere-{worker}.safetensors")
        except CorruptFileError:
            return None

    def publish_ocean(self, name: str, grid: CurvilinearGrid) -> None:
        arrays = {key: getattr(grid, key) for key in CurvilinearGrid.__dataclass_fields__}
        header = {"name": name, "great_circle_edges": bool(arrays.pop("great_circle_edges"))}
        write_tensors(self.transport_directory / "ocean.safetensors", FORMAT_VERSION, arrays, header)

    def read_ocean(self) -> tuple[str, CurvilinearGrid]:
        arrays, header = read_tensors(self.transport_directory / "ocean.safetensors", FORMAT_VERSION)
        return header["name"], CurvilinearGrid(**arrays, great_circle_edges=header["great_circle_edges"])

    def assign(self, leg: Leg, attempt: int) -> None:
        """Write the assignment that the next router of `leg.member` reads."""
        self.get_reply_queue(leg.member).directory.mkdir(parents=True, exist_ok=True)
        self.get_router_status(leg.member, attempt).directory.mkdir()
        assignment: dict[str, Any] = {
            "attempt": attempt,
            "spec": leg.spec.to_json(),
            "dates": [format_date(date) for date in (leg.period.start, leg.period.end)],
            "exchange_seconds": leg.exchange_step.total_seconds(),
            "work": self.get_relative_path(leg.work),
            "previous": leg.previous and self.get_relative_path(leg.previous),
        }
        write_json(self.transport_directory / format_member_name(leg.member) / "leg.json", assignment)

    def read_assignment(self, member: int) -> tuple[Leg, int]:
        assignment = read_json_or_empty(self.transport_directory / format_member_name(member) / "leg.json")
        if not assignment:
            raise SetupError(
                f"No leg is assigned to member {member} in {self.run_directory.root}.",
                "Use `seamline run`, which launches the router itself.",
            )
        spec = MemberSpec.from_json(assignment["spec"])
        period = Window(*(parse_date(text, spec.period.start.calendar) for text in assignment["dates"]))
        step, root = timedelta(seconds=assignment["exchange_seconds"]), self.run_directory.root
        previous = root / assignment["previous"] if assignment["previous"] else None
        return Leg(spec, period, step, root / assignment["work"], previous), assignment["attempt"]
