"""An agent that speaks ACP, well or badly. It runs its argument, Python, for each prompt."""

import json
import os
import sys

prompts = []
config = json.loads(os.environ.get("CONFIG_OPTIONS", "[]"))


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    params = {"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(method, **params):
    send(id="ours", method=method, params={"sessionId": "s1", **params})
    return next(each for each in map(json.loads, sys.stdin) if each.get("id") == "ours")


def may_run(command):
    call = {"toolCallId": str(len(prompts)), "kind": "execute", "rawInput": {"command": command}}
    options = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "reject_once")]
    options.append({"optionId": "yes", "kind": "allow_once"})
    outcome = ask("session/request_permission", toolCall=call, options=options)["result"]["outcome"]
    return outcome["optionId"] == "yes"


def main(script):
    for request in map(json.loads, sys.stdin):
        answer = {"result": {}}
        if request["method"] == "initialize":
            answer["result"]["protocolVersion"] = 1
        elif request["method"] == "session/new":
            answer["result"] = {"sessionId": "s1", "configOptions": config}
        elif request["method"] == "session/set_config_option" and config:
            [option] = [each for each in config if each["id"] == request["params"]["configId"]]
            option["currentValue"] = request["params"]["value"]
            answer["result"]["configOptions"] = config
        elif request["method"] == "session/prompt":
            prompts.append(request["params"]["prompt"][0]["text"])
            answer["result"]["stopReason"] = "end_turn"
            exec(script, globals() | {"answer": answer})
        elif "id" in request:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            send(id=request["id"], **answer)


if __name__ == "__main__":
    main(sys.argv[1])
