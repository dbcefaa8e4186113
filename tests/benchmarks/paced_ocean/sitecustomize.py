"""On PYTHONPATH, this slows the slab ocean to NEMO's step time, and records when it receives fluxes."""

import json
import os
import sys
import time
from pathlib import Path

if "router" in sys.orig_argv:
    from coupler.oceans.slab.exchange import SlabExchange

    STEP = float(os.environ["OCEAN_STEP_SECONDS"])
    receive, send, close = SlabExchange.receive, SlabExchange.send, SlabExchange.close
    send_times = []
    if STEP:
        SlabExchange.steps_in_send = False  # the order of events with NEMO

    def receive_after_delay(self, date):
        time.sleep(max(send_times[-1] + STEP - time.time(), 0) if send_times else 0)
        return receive(self, date)

    def send_and_record_time(self, fluxes, date):
        send_times.append(time.time())
        send(self, fluxes, date)

    def close_and_write_times(self):
        Path(os.environ["OCEAN_WAITS"], f"{os.environ['SEAMLINE_MEMBER']}.json").write_text(
            json.dumps(send_times)
        )
        close(self)

    SlabExchange.receive, SlabExchange.send, SlabExchange.close = (
        receive_after_delay,
        send_and_record_time,
        close_and_write_times,
    )
