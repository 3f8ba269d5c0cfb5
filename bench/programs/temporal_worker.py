"""Temporal's worker for the workflow "run-1", whose activities "0", "1", ... the CLI completes.

Usage: temporal_worker.py ADDRESS
"""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

RUN = "run-1"


@activity.defn
async def external():
    if activity.info().activity_id == "0":
        print("ready", flush=True)
    activity.raise_complete_async()


@workflow.defn
class Pipeline:
    def __init__(self):
        self.number = 0

    @workflow.run
    async def run(self):
        while True:
            await workflow.execute_activity(
                external, activity_id=str(self.number), start_to_close_timeout=timedelta(hours=1)
            )
            self.number += 1

    @workflow.query
    def current(self):
        return self.number


async def main(address):
    client = await Client.connect(address)
    async with Worker(
        client,
        task_queue=RUN,
        workflows=[Pipeline],
        activities=[external],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        await client.start_workflow(Pipeline.run, id=RUN, task_queue=RUN)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
