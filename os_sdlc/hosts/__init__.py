"""The coding agents that we can run, by name. Only a host's own files say more of it."""

BUILT_IN = {
    "claude": "os_sdlc.hosts.claude.host:ClaudeCode",
    "codex": "os_sdlc.hosts.codex.host:Codex",
    "opencode": "os_sdlc.hosts.acp.agents:OpenCode",
    "gemini": "os_sdlc.hosts.acp.agents:Gemini",
    "qwen": "os_sdlc.hosts.acp.agents:Qwen",
    "copilot": "os_sdlc.hosts.acp.agents:Copilot",
    "acp": "os_sdlc.hosts.acp.host:AnyAgent",
}
# These can also orchestrate, so each step asks them who is calling. The others are only run.
WITH_HOOKS = ("claude", "codex")
ANY_AGENT = "acp"  # the host of `--acp-command`
DEFAULT = "claude"
# Given no id and a payload, these commands are hooks: the host's name, and its event.
BARE_HOOKS = {
    "subagent-start": ("claude", "SubagentStart"),
    "subagent-stop": ("claude", "SubagentStop"),
}
# An agent may use other ledgers, as in its own tests, where the same id is another dispatch. So a
# dispatch is identified by its id together with the time at which it was handed out.
DISPATCH, DISPATCHED_AT = "OS_SDLC_DISPATCH", "OS_SDLC_DISPATCHED_AT"
