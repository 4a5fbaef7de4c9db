#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: installed.sh DEB|TARBALL
# Installs on a minimal Debian, boots that in a container without a network, and does the main
# job through the systemd units, as docs/guide/setup.md describes it.
source "$REDOUBT_SOURCE/tests/release/trees.sh"

VOLUME=/var/lib/redoubt/office.rdbt
OFFICE='nbd+unix:///office?socket=/run/redoubt/office/nbd'
UNITS=(redoubt{,-snapshotter,-attach,-share,-guard}@office)
export WAIT_SECONDS=300

install_deb() {
    cp "$1" "$TREE/srv/redoubt.deb"
    ok "the package installs" apt_install /srv/redoubt.deb || bail "nothing to test"
    is "without Samba, tgt, ClamAV or Ceph" "$(inside dpkg-query --show |
        grep -E '^(samba|tgt|clamav|librbd|librados)')" ""
}

# shellcheck disable=SC2016
install_tarball() {
    unpack "$1"
    ok "the tarball builds and installs" inside sh -ec 'cd /src/r
        build-aux/install-packages build-aux/packages/*.serve.txt
        ./configure && make -j "$(nproc)" && make install' || bail "nothing to test"
    rm -rf --one-file-system "$TREE/src"
}

booted() {
    nsenter --all --target "$init" env -i HOME=/root LANG=C.UTF-8 \
        PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

finished_booting() {
    init=$(pgrep --exact systemd --parent "${PID[container]}") &&
        [[ $(booted systemctl is-system-running) =~ running|degraded ]]
}

boot() {
    local options=(--quiet --register=no --private-network --link-journal=no --console=pipe
        --capability=CAP_IPC_LOCK --system-call-filter='fanotify_init fanotify_mark'
        --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self')
    if [[ -d /run/systemd/system ]]; then
        options+=(--property=DeviceAllow={/dev/fuse,/dev/loop-control,block-loop})
    else
        options+=(--keep-unit)
    fi
    spawn container systemd-nspawn --boot --directory "$TREE" "${options[@]}"
    await container finished_booting
}

# A container gets no node for a device that appears later, as loop devices do.
provide_devices() {
    local n
    {
        echo 'c /dev/fuse 666 - - - 10:229'
        echo 'c /dev/loop-control 660 - - - 10:237'
        for n in {0..127}; do echo "b /dev/loop$n 660 - - - 7:$n"; done
    } >"$TREE/etc/tmpfiles.d/devices.conf"
}

keep_journal() {
    journalctl --directory "$TREE/var/log/journal" --unit 'redoubt*' >"$SCRATCH/journal.log"
}

all_active() {
    [[ $(booted systemctl is-active "$@" | sort -u) == active ]]
}

smb() {
    booted smbclient -U clerk%a-password //127.0.0.1/office -c "$1"
}

# shows FILE TEXT: through Samba.
shows() {
    [[ $(smb "get $1 -" 2>/dev/null) == "$2" ]]
}

a_version_shows() {
    local token
    for token in $(smb 'allinfo report.txt' | grep -o '^@GMT[-0-9.]*'); do
        shows "$token/report.txt" "$1" && return
    done
    return 1
}

# reports FILTER COMMAND...
reports() {
    jq --exit-status "$1" < <(booted redoubt "${@:2}" --json)
}

rm -rf --one-file-system "$TREES/installed"
use_tree installed
must apt_install systemd systemd-sysv dbus
case $1 in
    *.deb) install_deb "$1" ;;
    *) install_tarball "$1" ;;
esac
# shellcheck disable=SC2016
ok "nbdkit knows the plugin by its name, and it serves" inside sh -ec '
    PATH=/usr/local/bin:$PATH && cd /tmp && echo a-passphrase >key && chmod 600 key
    redoubt create plain.rdbt --size 1M --key-file key
    nbdkit -U - redoubt plain.rdbt key-file=key --run "test -S \$unixsocket"'

must apt_install fuse3 libnbd-bin libiscsi-bin man-db bash-completion \
    samba samba-vfs-modules smbclient tgt clamav-daemon
must inside systemctl disable tgt nmbd clamav-daemon{,.socket} clamav-freshclam
provide_devices
defer keep_journal
boot
ok "man finds the pages" booted man -w redoubt nbdkit-redoubt-plugin redoubt-policy
ok "bash finds the completion" booted bash -c \
    'source /usr/share/bash-completion/bash_completion; __load_completion redoubt'

must booted sh -ec "
    systemd-sysusers
    install -d -m 700 -o redoubt /var/lib/redoubt
    install -d /etc/redoubt
    (umask 077; head -c 32 /dev/urandom | base64 >/etc/redoubt/office.key)
    redoubt create $VOLUME --size 256M --key-file /etc/redoubt/office.key
    redoubt key add $VOLUME --recovery --key-file /etc/redoubt/office.key
    chown redoubt $VOLUME
    echo 'SHARE_OPTIONS=--interval 1s' >/etc/redoubt/office.conf
    useradd clerk && printf 'a-password\na-password\n' | smbpasswd -s -a clerk"
ok "the server starts" booted systemctl enable --now redoubt@office
ok "and brings its snapshotter" eventually all_active "${UNITS[@]:0:2}"
must booted sh -ec "redoubt attach '$OFFICE' /srv/office --mkfs ext4
    chown clerk /srv/office && redoubt detach /srv/office"
ok "the attachment, the share and the guard start" booted systemctl enable --now "${UNITS[@]:2}" ||
    bail "nothing more to test"

printf 'first draft' >"$TREE/srv/first"
printf 'second draft' >"$TREE/srv/second"
ok "a client saves a file" smb 'put /srv/first report.txt'
ok "the guard takes a frozen snapshot" booted redoubt guard snapshot /srv/office $VOLUME
must booted redoubt snapshot create $VOLUME good
ok "the snapshotter takes its own" \
    eventually reports 'any(.[]; .name | startswith("auto-"))' snapshot list $VOLUME
ok "the installed helper reads files" \
    reports 'any(.[]; .path == "report.txt")' files list $VOLUME good
ok "and does so under the snapshotter's unit" \
    eventually booted journalctl --unit redoubt-snapshotter@office --grep 'verdicts go by files'
must smb 'put /srv/second report.txt'
ok "the first draft is a Previous Version" eventually a_version_shows 'first draft'

must booted systemctl kill --signal KILL redoubt@office
ok "a killed server comes back" eventually reports .served status $VOLUME
ok "under a filesystem that goes on" booted sync -f /srv/office

printf 'saved last' >"$TREE/srv/last"
must smb 'put /srv/last last.txt'
ok "the machine shuts down" stop container
keep_journal
is "with no unit failing on the way" "$(grep 'Failed with result' journal.log | grep -v "'signal'")" ""
boot
ok "every unit starts at boot" eventually all_active "${UNITS[@]}"
ok "with the last file saved" shows last.txt 'saved last'

must booted sh -c 'rm "/srv/office/00 Archive"/*'
ok "a decoy raises the alarm" eventually reports .active alarm show $VOLUME
ok "and the confined snapshotter validates a snapshot" \
    eventually reports 'any(.[]; .validation == "passed")' snapshot list $VOLUME
ok "the attachment stops" booted systemctl stop redoubt-attach@office
ok "recover rolls back" booted redoubt recover $VOLUME --to good --yes
must booted systemctl stop redoubt@office
fails "without its server the attachment fails" 1 '[Jj]ob for redoubt-attach@office.* failed' \
    booted systemctl start redoubt-attach@office
must booted systemctl start redoubt@office
ok "it tries again, and brings the share and the guard" eventually all_active "${UNITS[@]}"
ok "the first draft is back" shows report.txt 'first draft'

# Debian's unit of clamd insists on the official signatures.
printf HARMLESS-TEST-MARKER >"$TREE/srv/marked"
echo "Redoubt.Test:0:*:$(od -An -tx1 -v "$TREE/srv/marked" | tr -d ' \n')" \
    >"$TREE/var/lib/clamav/test.ndb"
must booted sh -ec "install -d -o clamav /run/clamav && systemd-run clamd --foreground
    echo SHARE_OPTIONS=--antivirus >>/etc/redoubt/office.conf"
wait_for booted test -S /run/clamav/clamd.ctl
ok "the share restarts with antivirus" booted systemctl restart redoubt-share@office
must smb 'put /srv/marked marked'
ok "a clean file opens" shows report.txt 'first draft'
fails "a marked one does not" 1 ACCESS_DENIED smb 'get marked /dev/null'

must booted sh -ec "systemctl stop redoubt-attach@office
    echo 'ISCSI_OPTIONS=--listen 127.0.0.1 --iqn iqn.2026-01.a:b' >>/etc/redoubt/office.conf
    (umask 077; printf 'user = clerk\nsecret = a-long-secret\n' >/etc/redoubt/office.chap)"
ok "the iSCSI target starts" booted systemctl start redoubt-iscsi@office
ok "and answers" booted iscsi-inq iscsi://clerk%a-long-secret@127.0.0.1/iqn.2026-01.a:b/1
ok "all stop" booted systemctl stop redoubt-iscsi@office "${UNITS[@]}"
is "and none has failed" "$(booted systemctl --failed --no-legend --plain | grep redoubt)" ""
keep_journal
is "the server could lock its keys in memory" "$(grep -c 'cannot be locked' journal.log)" 0
ok "the volume is sound" booted redoubt scrub $VOLUME --key-file /etc/redoubt/office.key

if [[ $1 == *.deb ]]; then
    must booted dpkg --purge redoubt
    ok "purging the package keeps the volume and its key" booted ls $VOLUME /etc/redoubt/office.key
fi
done_testing
