# Completion for bash. Commands and options are asked of prof itself, so the user's own recipes complete too.
_prof() {
    local word=${COMP_WORDS[COMP_CWORD]} choices= earlier
    for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $earlier != -- ]] || return 0
    done
    if ((COMP_CWORD == 1)); then
        choices=$("$1" | sed -n 's/^  \([[:alnum:]_-]\{1,\}\) .*/\1/p')
    elif [[ $word == -* && ${COMP_WORDS[1]} != *[./]* ]]; then # asking a script for help would run it
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -o -e '--[a-z][a-z-]*' | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _prof prof
