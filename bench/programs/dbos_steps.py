"""DBOS on SQLite: complete one external step and get the next.

Usage: dbos_steps.py DB serve    the resident worker that runs the workflow
       dbos_steps.py DB NUMBER   a fresh client: send that step's verdict, wait for the next
"""

import json
import os
import sys
import threading

from dbos import DBOS, DBOSClient, SetWorkflowID

RUN = "run-1"
POLL_SECONDS = 0.01  # DBOS's default is 1.0


@DBOS.workflow()
def pipeline():
    for number in range(100_000):
        DBOS.set_event(f"step-{number}", {"step": number})
        DBOS.recv(f"done-{number}", timeout_seconds=3600)


def serve(url):
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "application_version": "1",
            "enable_otlp": False,
            "log_level": "ERROR",
            "notification_listener_polling_interval_sec": POLL_SECONDS,
        }
    )
    DBOS.launch()
    with SetWorkflowID(RUN):
        DBOS.start_workflow(pipeline)
    print("ready", flush=True)
    threading.Event().wait()


def advance(url, number):
    client = DBOSClient(system_database_url=url)
    client.send(RUN, "pass", f"done-{number}")
    for _ in range(int(30 / POLL_SECONDS)):  # short waits: the client's own 1 s poll has no setting
        if following := client.get_event(RUN, f"step-{number + 1}", POLL_SECONDS):
            return following
    raise TimeoutError(number)


def main(path, verb):
    url = f"sqlite:///{path}"
    if verb == "serve":
        serve(url)
    print(json.dumps(advance(url, int(verb))), flush=True)
    os._exit(0)  # as os-sdlc does


if __name__ == "__main__":
    main(*sys.argv[1:])
