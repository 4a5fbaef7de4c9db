# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Completion of redoubt(8). The build appends the contents of these tables.
declare -gA _redoubt_operands # 'COMMAND' to its operands, as --help writes them
declare -gA _redoubt_options  # 'COMMAND --OPTION' to the placeholder of its value
declare -ga _redoubt_ciphers

# _redoubt_offer WORD...
_redoubt_offer() {
    mapfile -t COMPREPLY < <(printf '%s\n' "$@" | sort -u | while read -r word; do
        [[ -z $word || $word != "$current"* ]] || echo "$word"
    done)
}

# _redoubt_offer_after PREFIX NAME...: the next word of each name that starts with the prefix.
_redoubt_offer_after() {
    local name next=()
    for name in "${@:2}"; do
        [[ $name == "$1"* ]] || continue
        name=${name#"$1"}
        next+=("${name%% *}")
    done
    _redoubt_offer "${next[@]}"
}

# _redoubt_offer_value PLACEHOLDER: paths are left to readline, which knows how to quote them.
_redoubt_offer_value() {
    local choices
    if [[ $1 =~ ^[a-z0-9_-]+(\|[a-z0-9_-]+)+$ ]]; then
        IFS='|' read -ra choices <<<"$1"
        _redoubt_offer "${choices[@]}"
    elif [[ $1 =~ ^\[?(DIR|DIRECTORY|MOUNTPOINT)\]?$ ]]; then
        compopt -o dirnames
    elif [[ $1 =~ VOL|DIR|FILE|PATH|SOCKET|DEST|REPLICA ]]; then
        compopt -o default
    fi
}

# _redoubt_offer_argument COMMAND WORD...: given the words between it and the cursor.
_redoubt_offer_argument() {
    local command=$1 word option='' count=0 operands
    for word in "${@:2}"; do
        if [[ $word == -?* ]]; then
            option=${_redoubt_options["$command $word"]:+$word}
        elif [[ -z $option ]]; then
            count=$((count + 1))
        elif [[ $word != = ]]; then
            option=
        fi
    done
    if [[ $option == --cipher ]]; then
        _redoubt_offer "${_redoubt_ciphers[@]}"
    elif [[ $option ]]; then
        _redoubt_offer_value "${_redoubt_options["$command $option"]}"
    else
        read -ra operands <<<"${_redoubt_operands["$command"]}"
        [[ ${operands[*]} != *...* ]] || ((count < ${#operands[@]})) || count=-1
        if [[ $current == -* || -z ${operands[count]:-} ]]; then
            _redoubt_offer_after "$command " "${!_redoubt_options[@]}"
        else
            _redoubt_offer_value "${operands[count]}"
        fi
    fi
}

# Readline splits words at = : and @ too. The first leaves an option's value a word of its own, as
# wanted; the others would make several operands of one URI.
_redoubt_split_line() {
    local word glue=
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if ((${#words[@]})) && [[ $glue || $word == [:@] ]]; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
        glue=
        [[ $word != [:@] ]] || glue=yes
    done
}

_redoubt() {
    local current=${COMP_WORDS[COMP_CWORD]#=} words=()
    COMPREPLY=()
    _redoubt_split_line
    if ((${#words[@]} == 0)); then
        _redoubt_offer_after '' "${!_redoubt_operands[@]}" --help --version
    elif ((${#words[@]} > 1)) && [[ ${_redoubt_operands["${words[*]:0:2}"]+known} ]]; then
        _redoubt_offer_argument "${words[*]:0:2}" "${words[@]:2}"
    else
        ((${#words[@]} > 1)) || _redoubt_offer_after "${words[0]} " "${!_redoubt_operands[@]}"
        if ((${#COMPREPLY[@]} == 0)) && [[ ${_redoubt_operands["${words[0]}"]+known} ]]; then
            _redoubt_offer_argument "${words[@]}"
        fi
    fi
}

complete -F _redoubt redoubt
