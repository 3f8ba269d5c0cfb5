"""LangGraph with SqliteSaver: complete one external step and get the next.

Usage: langgraph_steps.py DB start | step
"""

import json
import os
import sys
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict):
    done: int


def external(state):
    """Pause until an agent reports the step's verdict."""
    interrupt({"step": state["done"]})
    return {"done": state["done"] + 1}


def main(path, verb):
    builder = StateGraph(State)
    builder.add_node("external", external)
    builder.add_edge(START, "external")
    builder.add_edge("external", "external")
    message = {"done": 0} if verb == "start" else Command(resume="pass")
    with SqliteSaver.from_conn_string(path) as saver:
        graph = builder.compile(checkpointer=saver)
        paused = graph.invoke(message, {"configurable": {"thread_id": "run-1"}})
    print(json.dumps(paused["__interrupt__"][0].value), flush=True)
    os._exit(0)  # as os-sdlc does


if __name__ == "__main__":
    main(*sys.argv[1:])
