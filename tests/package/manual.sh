#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The man pages say all that the program does, and the examples of --help are real command lines.
source "$REDOUBT_SOURCE/tests/lib/tap.sh"

# absent PAGE <TEXTS: those that the page does not have as it is shown, spacing aside.
absent() {
    local text page
    page=$(tr -d ' \n' <"$1")
    while read -r text; do
        [[ $page == *"${text// /}"* ]] || echo "$text"
    done
}

for page in redoubt.8 nbdkit-redoubt-plugin.1 redoubt-policy.5; do
    MANWIDTH=80 man --warnings -l "$REDOUBT_BUILD/docs/man/$page" >$page 2>warnings
    is "$page is formatted without a warning" "$?$(<warnings)" 0
    is "no markup shows in it" "$(grep -E '@[A-Z]+@|`|\*\*|\]\(|\\f|^ *\|' $page)" ""
    ok "apropos can read it" lexgrog "$REDOUBT_BUILD/docs/man/$page"
done
version=$(redoubt --version | cut -d ' ' -f 2)
like "the page has the program's version" "$(tail -n 1 redoubt.8)" "^Redoubt $version "

mapfile -t commands < <(redoubt --help | grep -oP '^  \K[a-z-]+( [a-z-]+)?(?=  |$)')
like "there are commands to look for" "${commands[*]}" 'create.*serve.*snapshot lock'
for command in "${commands[@]}"; do
    read -ra words <<<"$command"
    redoubt "${words[@]}" --help >"$command.help"
    sed -n '/^Example:/,$s/^  //p' "$command.help" >>examples
    awk -v start="^   redoubt $command( [^a-z]|$)" '/^   redoubt / { on = $0 ~ start } on' \
        redoubt.8 >entry
    sed -E '/^(Usage:|Options:|Example:|  --help )/d; s/`//g' "$command.help" |
        absent entry | sed "s/^/$command: /" >>lacking
done
is "redoubt(8) has every line of every command's help" "$(<lacking)" ""

# With --help last, the options are checked and nothing is run.
refused=$("$PYTHON" -c '
import itertools, shlex, subprocess
for line in open("examples").read().replace("\\\n", "").splitlines():
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    words = list(words)
    command = itertools.takewhile(lambda word: word[0] not in "|<>&;",
                                  words[words.index("redoubt"):])
    if subprocess.run([*command, "--help"], stdout=subprocess.DEVNULL).returncode:
        print(line)' 2>&1)
is "every example has options that its command takes" "$refused" ""

nbdkit "$PLUGIN" --help | sed -n '/^file=/,$p' | grep -oP '^[a-z-]+=' >parameters
ok "nbdkit lists the plugin's parameters" grep -q key-command= parameters
is "the plugin's page has each" "$(absent nbdkit-redoubt-plugin.1 <parameters)" ""

sed -nE 's/^    \{"([a-z]+)", "([a-z-]+)", VALUE_.*/\1 \2/p' \
    "$REDOUBT_SOURCE/snapshotter/policy/policy.c" | grep -v '^schedule ' >settings
ok "the parser has a table of settings" grep -q 'alarm lock' settings
is "the policy's page has each" "$(while read -r section key; do
    grep -qE "^ +\[$section\] ([a-z-]+, )*$key\b" redoubt-policy.5 || echo "$section $key"
done <settings)" ""
done_testing
