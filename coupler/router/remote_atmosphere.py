"""The router's proxy for the atmosphere, which runs in a worker process."""

from collections import deque

from coupler.rundir.legs import Leg
from coupler.transport.launch import Launch
from coupler.transport.messages import StepReply, StepRequest
from seamline.fields import Fields
from seamline.time import Window, format_date


class RemoteAtmosphere:
    def __init__(self, launch: Launch, leg: Leg, attempt: int) -> None:
        self.replies = launch.get_reply_queue(leg.member)
        self.pending_boundaries = deque[Fields]()  # of steps requested and not yet returned, oldest first
        self._buffered_replies: dict[str, StepReply] = {}  # by window
        self._launch, self._leg, self._attempt = launch, leg, attempt
        self._requests = launch.get_request_queue(launch.get_worker_index(leg.member))

    def request_step(self, window: Window, boundary: Fields) -> None:
        """Request a step over `window` with the lower boundary `boundary`, on the atmosphere grid.

        The window after the leg's end is not sent. Its boundary goes into the restart instead.
        """
        self.pending_boundaries.append(boundary)
        leg, relative_path = self._leg, self._launch.get_relative_path
        if window.start == leg.period.end:
            return
        is_first, is_last = window.start == leg.period.start, window.end == leg.period.end
        restart = leg.previous / "atmosphere" if is_first and leg.previous else None
        restore_directory = relative_path(restart) if restart and restart.is_dir() else None
        request = StepRequest(
            self._attempt,
            leg.member,
            format_date(window.start),
            boundary,
            cold_start=is_first and not restore_directory,  # also in a branch made with --ocean-only
            seed=leg.spec.seed,
            restore_directory=restore_directory,
            save_directory=relative_path(leg.staging / "atmosphere") if is_last else None,
            perturbation_seed=leg.spec.perturbation_seed if window.start == leg.run_start else None,
            forecast_start=format_date(leg.run_start) if leg.spec.is_forecast else None,
        )
        self._requests.send(request)

    def receive_output(self, window: Window) -> tuple[Fields, Fields]:
        """Block until `window` is stepped. Return the atmosphere's output and the boundary that it used."""
        key = format_date(window.start)
        while key not in self._buffered_replies:
            replies = self.replies.wait_for_messages()
            self._buffered_replies |= {each.window: each for each in replies if each.attempt == self._attempt}
        reply = self._buffered_replies.pop(key)
        if reply.error:
            raise reply.error
        return reply.fields, self.pending_boundaries.popleft()
