# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# A share with ordinary accounts, for the guard to watch, and documents and noise to save there.
# In a network of its own, where a client's address is the one that it calls.
[[ ${OWN_NETWORK:-} ]] || ! unshare --net --mount true 2>/dev/null ||
    OWN_NETWORK=yes exec unshare --net --mount bash "$0" "$@"
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"
[[ ${OWN_NETWORK:-} ]] || skip_main_job "making a network namespace is not allowed"
must ip link set lo up
for n in {2..9}; do must ip address add "127.0.0.$n/32" dev lo; done
grep -qs ' lo$' /proc/net/if_inet6 || skip_all "the kernel has no IPv6"

SAMPLES=/usr/share/forensics-samples/original-files
ACCOUNTS=(ann bob eve desk)
SAVES=0

# as ACCOUNT ADDRESS COMMANDS [SHARE]
as() {
    smbclient -s "$SMB_CONF" -p "$SMB_PORT" -U "$1%secret" -t 120 -I "$2" \
        "//server/${4:-office}" -c "$3"
}

# sit_down NAME ACCOUNT ADDRESS: a client that stays connected, as a workstation does.
sit_down() {
    local keeper
    mkfifo "$1.in"
    # shellcheck disable=SC2034 # it keeps what is typed before the client reads
    exec {keeper}<>"$1.in"
    # shellcheck disable=SC2016 # for the inner shell
    spawn "$1" bash -c 'exec smbclient "${@:2}" 0<>"$1.in"' - "$1" -s "$SMB_CONF" -p "$SMB_PORT" \
        -U "$2%secret" -t 120 -I "$3" //server/office
    must still_works "$1"
}

# still_works NAME: on the connection that it had.
still_works() {
    local file=$1-$((++SAVES)).txt
    echo "put documents/GPL-3 $file" 1<>"$1.in"
    eventually test -s "office/$file"
}

has_session() {
    smbstatus -s "$SMB_CONF" --processes | grep " $1 "
}

has_no_session() {
    ! has_session "$1"
}

guard() {
    redoubt guard "$@" --smb-conf "$SMB_CONF"
}

start_guard() {
    rm -f guard.log
    spawn guard redoubt guard run office v.rdbt --smb-conf "$SMB_CONF"
    wait_for ended_or "${PID[guard]}" grep -q watching guard.log
    ! grep -q 'Function not implemented' guard.log || skip_main_job "the kernel offers no fanotify"
}

# who_says PATH REGEX: of the latest change.
who_says() {
    [[ $(json_of guard who "office/$1" \
        '"{change} {account} {address}".format(**it["changes"][0])') =~ ^$2$ ]]
}

bans() {
    json_of guard bans office '*sorted("{account}@{address}".format(**ban) for ban in it)'
}

to_blame() {
    json_of guard suspects office '*(each["account"] for each in it["suspects"] if each["to_blame"])'
}

is_banned() {
    bans | grep -F "$1"
}

removed_by() {
    json_of guard suspects office \
        "sum(each['removed'] for each in it['suspects'] if each['account'] == '$1')"
}

has_found() {
    guard status office | grep "^20.*$1"
}

is_judged_clean() {
    sync -f office && redoubt metrics v.rdbt | grep -q '^redoubt_unsaved_changes.* 0$' &&
        redoubt snapshot list v.rdbt --json | grep '"verdict"' | tail -n 1 | grep -q clean
}

has_alarm() {
    [[ $(redoubt alarm show v.rdbt) == *'from detection'* ]]
}

# for_each_document FORMAT: smbclient's commands, with each name for every NAME.
for_each_document() {
    local file
    for file in documents/*; do printf '%s; ' "${1//NAME/${file##*/}}"; done
}

grep '^\(root\|nobody\):' /etc/passwd >passwd
for n in "${!ACCOUNTS[@]}"; do echo "${ACCOUNTS[n]}:x:$((62000 + n)):100::/:/bin/false"; done >>passwd
must mount --bind passwd /etc/passwd
must chmod 755 "$SCRATCH" "$SCRATCH/.."
mkdir documents noise
must cp "$SAMPLES"/text1/a-text.{docx,odt,pdf} "$SAMPLES"/text2/d-text.{docx,odt,pdf} \
    "$SAMPLES"/pic1/debian_logo.{jpg,png} /usr/share/common-licenses/GPL-3 documents
for file in documents/*; do head -c "$(stat -c %s "$file")" /dev/urandom >"noise/${file##*/}"; done

printf '[schedule fast]\nevery = 1s\nkeep = 1h\n[validation]\nevery = never\n' >policy
make_volume v.rdbt 128M
start_server s v.rdbt --policy policy
must attach "$(uri s)" office --mkfs ext4
must chgrp 100 office
must chmod 2777 office
start_samba "interfaces = lo" "bind interfaces only = no" "guest account = nobody"
for account in "${ACCOUNTS[@]}"; do
    must smbpasswd -c "$SMB_CONF" -s -a "$account" <<<$'secret\nsecret'
done
must redoubt share office --name office --smb-conf "$SMB_CONF" --versions 1
