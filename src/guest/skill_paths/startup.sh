# shellcheck shell=bash
# BASH_ENV of a run with a skill: finds in SKILL_DIR the arguments that are not in the working folder.
# A command becomes a function that does so only if a line of the script gives it one of the skill's
# names. Python and Node see to their own; see sitecustomize.py.

# The skill may have been entered through a link.
_alcove_in_skill() {
    [[ $PWD/ == "$SKILL_DIR"/* || . -ef $SKILL_DIR ]]
}

# Adds to `found` what the word is meant to be. $2 is "reads" if it is sure to be only read.
_alcove_find() {
    local word=$1 use=$2 top=${1#./} IFS=
    top=${top%%/*}
    if [[ -z $top || $word == *..* || -e $word || -L $word ]]; then
        :
    elif [[ ($top == outputs || $top == uploads) && ! -e $top ]] && _alcove_in_skill; then
        word=/workspace/$word
    elif [[ $use == writes ]]; then
        :
    elif [[ $use == reads || $word == *.@(py|js|mjs|cjs|ts|sh|pl|rb) || ($word == */* && ! -e $top) ]]; then
        if [[ -e $SKILL_DIR/$word ]]; then
            word=$SKILL_DIR/${word#./}
        elif [[ $word == */*\** ]] && compgen -G "$SKILL_DIR/$word" >/dev/null; then
            # shellcheck disable=SC2206 # a pattern that matched nothing here
            found+=("$SKILL_DIR"/$word)
            return 0
        fi
    fi
    found+=("$word")
}

_alcove_run() {
    local name=$1 found=() use=unknown
    shift
    case $name in
    */*) _alcove_find "$name" reads ;;
    cat | cd | cp | diff | du | file | find | head | ls | sh | source | . | tail | tree | wc)
        use=reads
        found=("$name")
        ;;
    *) found=("$name") ;;
    esac
    while (($#)); do
        [[ $name != cp || $# != 1 ]] || use=writes
        [[ $name != find || $1 != -* ]] || use=writes
        if [[ $1 == --*=* ]]; then
            _alcove_find "${1#*=}" unknown
            found[-1]=${1%%=*}=${found[-1]}
        else
            _alcove_find "$1" "$use"
        fi
        shift
    done
    _alcove_command=("${found[@]}")
}

# Wraps the first of a simple command's words.
_alcove_wrap() {
    while [[ ${1-} == @(if|then|else|elif|do|while|until|time|!|\{|*=*) ]]; do
        shift
    done
    case ${1-} in
    '' | *[!A-Za-z0-9_./+-]* | -*) return 0 ;;
    # These take text, change or delete what they are given, or find their own way.
    echo | printf | git | ln | mkdir | mv | rm | rmdir | tee | test | touch) return 0 ;;
    bash | node | python | python3) return 0 ;;
    cd) ;;
    # What a file declares is local to a function that sources it, so that is only a last resort.
    source | .) [[ ! -e ${2-} && $text != *cd\ * ]] || return 0 ;;
    */*) [[ -f $SKILL_DIR/$1 ]] || return 0 ;;
    *) type -P "$1" >/dev/null || return 0 ;;
    esac
    eval "function $1 { _alcove_run $1 \"\$@\"; command \"\${_alcove_command[@]}\"; }"
}

_alcove_start() {
    local - text=${BASH_EXECUTION_STRING-} names=() name part IFS
    set +eu
    if [[ -z $text && $0 != /* && $0 != "${BASH##*/}" && ! -e $0 && -f $SKILL_DIR/$0 ]]; then
        exec "$BASH" "-${_alcove_options//[!euvx]/}h" "$SKILL_DIR/${0#./}" "$@"
    fi
    [[ $text || ! -f $0 ]] || IFS= read -r -d '' -n 262144 text <"$0"
    for name in "$SKILL_DIR"/*; do
        [[ $text != *"${name##*/}"* ]] || names+=("${name##*/}")
    done
    if [[ $text == *SKILL_DIR* || $text == *skills/* ]] || _alcove_in_skill; then
        names+=(outputs uploads)
    fi
    set -f
    IFS=$'\n;|&()`'
    # shellcheck disable=SC2086 # split into simple commands, and those into words
    for part in ${names:+${text//$'\\\n'/ }}; do
        IFS=$' \t'
        for name in "${names[@]}"; do
            if [[ $part == *"$name"* && " $part " == *[\ \"\'=]?(./)"$name"[/\ \"\']* ]]; then
                _alcove_wrap $part
            fi
        done
    done
}

_alcove_options=$-
[[ -z ${SKILL_DIR-} ]] || _alcove_start "$@"
unset -f _alcove_start _alcove_wrap
unset _alcove_options
