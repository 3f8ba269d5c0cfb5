# Bash reads this, as BASH_ENV, after the login profile, which on Debian sets PATH afresh.
if [ -n "${OS_SDLC_BASH_ENV-}" ]; then . "$OS_SDLC_BASH_ENV"; fi
# The profile may also bring back the main checkout's environment. A shell that a command starts
# has read no profile, and keeps the PATH that it was given.
if [ -n "${OS_SDLC_PATH_OFF-}${OS_SDLC_PATH_FIRST-}" ] && shopt -q login_shell; then
    IFS=: read -ra os_sdlc_folders <<< "$PATH"
    PATH=${OS_SDLC_PATH_FIRST-}
    for os_sdlc_folder in "${os_sdlc_folders[@]}"; do
        case ":${OS_SDLC_PATH_OFF-}:" in
            *":$os_sdlc_folder:"*) ;;
            *) PATH=${PATH:+$PATH:}$os_sdlc_folder ;;
        esac
    done
    case ":${OS_SDLC_PATH_OFF-}:" in *":${VIRTUAL_ENV-}/bin:"*) unset VIRTUAL_ENV ;; esac
    unset os_sdlc_folders os_sdlc_folder
    # Our own folder may be among the first, so finding us is no sign that the rest are there.
    PATH="$PATH:$OS_SDLC_PATH"
fi
command -v os-sdlc > /dev/null || PATH="$PATH:$OS_SDLC_PATH"
