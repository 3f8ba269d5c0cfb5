"""Parts for the scripted model to play."""

import json
import re

from tests.slow.hosts.model import Call, Say

OVER_ACP = ("opencode", "gemini", "qwen", "copilot")


def write(host, path, text):
    tool, where, what = {
        "opencode": ("write", "filePath", "content"),
        "copilot": ("create", "path", "file_text"),
    }.get(host, ("write_file", "file_path", "content"))
    return Call(tool, {where: str(path), what: text})


def shell(host, command, *, background=False):
    if host == "claude":
        return Call("Bash", {"command": command, "run_in_background": background})
    if host in OVER_ACP:
        tool = "bash" if host in ("opencode", "copilot") else "run_shell_command"
        more = {"is_background": False} if host == "qwen" else {}
        return Call(tool, {"command": command, "description": "make test", **more})
    options = {"cmd": command, "yield_time_ms": 2000 if background else 30_000}
    return Call("exec", f"text((await tools.exec_command({json.dumps(options)})).output);")


def launch(host, id, agent="programmer", *, background=False):
    prompt = f"[os-sdlc dispatch {id}]\nRun `os-sdlc subagent-start {id}` and follow the brief."
    if host == "claude":
        options = {"subagent_type": agent, "run_in_background": background}
        return Call("Agent", {"description": "A step", "prompt": prompt, **options})
    options = {"task_name": f"dispatch_{id}", "fork_turns": "none", "agent_type": agent}
    return Call("spawn_agent", {"message": prompt, **options})


def wait(host):
    return Say("Waiting.") if host == "claude" else Call("wait_agent", {"timeout_ms": 60_000})


def casting(orchestrator, agent):
    """`agent` plays each conversation whose prompt has a marker."""

    def cast(host, prompt):
        marked = re.search(r"\[os-sdlc dispatch (\d+)\]", prompt)
        return agent(host, int(marked[1]), prompt) if marked else orchestrator(host, prompt)

    return cast


def settle(host, id, brief):
    """Settle with the first verdict, by the very command that the brief gives."""
    how = brief.rpartition("## When you are done")[2]
    opening = re.search(r"(?m)^os-sdlc subagent-stop .*<<'([^']+)'$", how)
    command = f"{opening[0]}\nWhat I did and found.\n{opening[1]}"
    if "--verdict VERDICT" in command:
        command = command.replace("VERDICT", re.search(r"(?m)^- (\w+)", how)[1], 1)
    reply = yield shell(host, command)
    assert f"Dispatch {id} " in reply, reply
    assert "ended with the verdict" in reply, reply


def diligent(host, id, prompt):
    """An agent that settles, and then fails to pass the next step on."""
    yield from settle(host, id, (yield shell(host, f"os-sdlc subagent-start {id}")))
    yield Say("Finished.")


def orchestrating(*, background, relayed=True):
    """Drives to the end. If `relayed`, it asks once, and then goes by what hooks tell it."""

    def orchestrator(host, prompt):
        heard, begun = (yield shell(host, "os-sdlc next-step")), set()
        for _ in range(40):
            if re.search(r"Task 1: (complete|failed)|: await_human", heard):
                break
            steps = re.findall(
                r"dispatch (\d+) \(.*\): (dispatch|run_gate)\n(?:Start a (\S+))?", heard
            )
            if new := [step for step in steps if step[0] not in begun]:
                id, action, agent = new[0]
                begun.add(id)
                gate = shell(host, f"os-sdlc gate --dispatch {id}")
                heard += (
                    yield gate
                    if action == "run_gate"
                    else launch(host, id, agent, background=background)
                )
            else:
                heard += yield wait(host) if relayed else shell(host, "os-sdlc next-step 1 --wait")
        while True:
            yield Say(f"Over. {heard[-200:]}")

    return orchestrator
