# Bash reads this, as BASH_ENV, after the login profile, which on Debian sets PATH afresh.
if [ -n "${OS_SDLC_BASH_ENV-}" ]; then . "$OS_SDLC_BASH_ENV"; fi
command -v os-sdlc > /dev/null || PATH="$PATH:$OS_SDLC_PATH"
