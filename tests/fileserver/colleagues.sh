# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# An office with ordinary accounts, which exist only in the test's mount namespace. It has a network
# of its own too, since smbcacls knows no port but 445.
[[ ${IN_OFFICE:-} ]] || ! unshare --mount --net true 2>/dev/null ||
    IN_OFFICE=yes exec unshare --mount --net bash "$0" "$@"
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"
[[ ${IN_OFFICE:-} ]] || skip_main_job "private accounts need mount and network namespaces"

ACCOUNTS=(alice bob carol mallory)
OFFICE_GID=61000
INTERNS_GID=61001

must ip link set lo up
must chmod 755 "$SCRATCH" "$SCRATCH/.."
grep '^\(root\|nobody\|clamav\):' /etc/passwd >passwd
grep '^\(root\|nogroup\|clamav\):' /etc/group >group
for n in "${!ACCOUNTS[@]}"; do
    echo "${ACCOUNTS[n]}:x:$((62000 + n)):$((62000 + n))::/:/bin/false" >>passwd
    echo "${ACCOUNTS[n]}:x:$((62000 + n)):" >>group
done
printf '%s\n' "office:x:$OFFICE_GID:alice,bob,carol" "interns:x:$INTERNS_GID:carol" \
    'managers:x:61002:alice' >>group
must mount --bind passwd /etc/passwd
must mount --bind group /etc/group

# start_office_samba [LINE...]: as start_samba, but for those accounts and no guests.
# shellcheck disable=SC2120 # other files pass lines
start_office_samba() {
    local account
    SMB_CONF=$SCRATCH/smb.conf
    SMB_PORT=445
    {
        samba_globals "$SCRATCH/samba" $SMB_PORT | grep -v guest
        printf '%s\n' "$@"
    } >"$SMB_CONF"
    for account in "${ACCOUNTS[@]}"; do
        must smbpasswd -c "$SMB_CONF" -s -a "$account" <<<$'secret\nsecret'
    done
    spawn smbd setsid smbd --foreground --no-process-group --debug-stdout -s "$SMB_CONF"
    await smbd port_is_open $SMB_PORT
}

# give_to_office FOLDER: as the manual does.
give_to_office() {
    must chgrp office "$1"
    must chmod 2770 "$1"
}

# A new volume, served as s and mounted on office, and a Samba that does not share it yet.
furnish_office() {
    make_volume office.rdbt 64M
    start_server s office.rdbt
    must attach "$(uri s)" office --mkfs ext4
    give_to_office office
    # shellcheck disable=SC2119
    start_office_samba
}

# smb_on SHARE COMMANDS: as $WHO, or alice.
smb_on() {
    smbclient -s "$SMB_CONF" -U "${WHO:-alice}%secret" -t 120 "//127.0.0.1/$1" -c "$2"
}

# fetch PATH [SHARE]: prints the file, or why not.
fetch() {
    rm -f fetched
    smb_on "${2:-office}" "get \"$1\" fetched" >fetch.out 2>&1 || mv fetch.out fetched
    cat fetched
}

# snapshot NAME: of office.rdbt, each in a second of its own, since that is how Windows names them.
snapshot() {
    [[ ! -d office ]] || sync -f office
    must redoubt snapshot create office.rdbt "$1"
    local last=$EPOCHSECONDS
    while ((EPOCHSECONDS == last)); do sleep 0.05; done
}

time_of() {
    nbdinfo "$(uri s "office@$1")" | grep -oP 'description:.*time=\K[0-9]+'
}

# token NAME: what a client calls that snapshot in Previous Versions.
token() {
    date -u -d "@$(time_of "$1")" +@GMT-%Y.%m.%d-%H.%M.%S
}

# dated NAME: its folder in the history share.
dated() {
    date -d "@$(time_of "$1")" '+%Y-%m-%d %H.%M.%S'
}

# set_acl PATH ENTRY...: as Windows does. Each is allow or deny, a colon, and a user or @GID.
set_acl() {
    local entry sid list=
    for entry in "${@:2}"; do
        sid=S-1-22-2-${entry#*@}
        [[ $entry == *@* ]] ||
            sid=$(pdbedit -s "$SMB_CONF" -v "${entry#*:}" | awk '/^User SID/ { print $3 }')
        list+=${list:+,}ACL:$sid:$([[ $entry == deny:* ]] && echo 1 || echo 0)/3/0x1f01ff
    done
    must smbcacls -s "$SMB_CONF" -U "${WHO:-alice}%secret" --numeric //127.0.0.1/office "$1" \
        --set "REVISION:1,$list"
}
