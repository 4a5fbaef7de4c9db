#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: installed.sh DEB|TARBALL
# Installs on a minimal Debian, boots that in a container, and does the main job with `redoubt setup`
# and the systemd units. A second container, on a network of just the two, is then its file server
# and its backup host.
source "$REDOUBT_SOURCE/tests/release/trees.sh"

VOLUME=/var/lib/redoubt/office.rdbt
REPLICA='/mnt/usb disk/office.rdbt'
declare -A INIT=() ADDRESS=([host]=192.0.2.5 [second]=192.0.2.10)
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

# on MACHINE COMMAND...
on() {
    nsenter --all --target "${INIT[$1]}" env -i HOME=/root LANG=C.UTF-8 \
        PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:2}"
}

# On the machine that is under test.
booted() {
    on "${MACHINE:-host}" "$@"
}

# With BOOTED_UP_TO, that unit is enough.
finished_booting() {
    INIT[$1]=$(pgrep --exact systemd --parent "${PID[$1]}") &&
        if [[ ${BOOTED_UP_TO:-} ]]; then
            on "$1" systemctl is-active "$BOOTED_UP_TO"
        else
            [[ $(on "$1" systemctl is-system-running) =~ running|degraded ]]
        fi
}

# A network namespace for each machine, with one cable between the two.
make_network() {
    local machine
    for machine in host second; do
        spawn "$machine-net" unshare --net sleep infinity
        await "$machine-net" grep -x sleep "/proc/${PID[$machine-net]}/comm"
    done
    must ip link add cable netns "${PID[host-net]}" type veth peer cable netns "${PID[second-net]}"
    for machine in host second; do
        must nsenter --net --target "${PID[$machine-net]}" sh -ec "ip link set lo up
            ip address add ${ADDRESS[$machine]}/24 dev cable && ip link set cable up"
    done
}

# in_own_cgroup NAME COMMAND...: without systemd to give it one, it would share ours with the other.
in_own_cgroup() {
    local group
    for group in $(own_cgroups "$1"); do
        mkdir -p "$group" && echo "$BASHPID" >"$group/cgroup.procs" || return
    done
    exec "${@:2}"
}

# own_cgroups NAME: below this test's, in the hierarchies that systemd uses.
own_cgroups() {
    local root
    for root in $(findmnt -lno TARGET --types cgroup2); do
        echo "$root$(sed -n 's/^0:://p' /proc/$$/cgroup)/redoubt-$1"
    done
    for root in $(findmnt -lno TARGET --types cgroup --options name=systemd); do
        echo "$root$(sed -n 's/.*:name=systemd://p' /proc/$$/cgroup)/redoubt-$1"
    done
}

# boot MACHINE
boot() {
    local start=() options=(--quiet --register=no --link-journal=no --console=pipe --machine "$1"
        --network-namespace-path="/proc/${PID[$1-net]}/ns/net"
        --capability='CAP_IPC_LOCK,CAP_NET_ADMIN' --system-call-filter='fanotify_init fanotify_mark'
        --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self')
    if [[ -d /run/systemd/system ]]; then
        options+=(--property=DeviceAllow={/dev/fuse,/dev/loop-control,block-loop})
    else
        options+=(--keep-unit)
        start=(in_own_cgroup "$1")
        # shellcheck disable=SC2046
        defer find $(own_cgroups "$1") -depth -type d -delete
    fi
    spawn "$1" "${start[@]}" systemd-nspawn --boot --directory "$TREES/installed-$1" "${options[@]}"
    await "$1" finished_booting "$1"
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
    local machine
    for machine in host second; do
        journalctl --directory "$TREES/installed-$machine/var/log/journal" --unit 'redoubt*' \
            >"$SCRATCH/journal-$machine.log" 2>&1
    done
}

# A real one on loopback, which wants TLS and a password.
provide_mail_server() {
    install -D "$REDOUBT_SOURCE/tests/snapshotter/receivers.py" "$TREE/opt/mail/receivers.py"
    printf '%s\n' '[Service]' 'WorkingDirectory=/opt/mail' 'StandardOutput=append:/opt/mail/log' \
        'ExecStart=/usr/bin/python3 -u receivers.py 587 PASSWORD' '[Install]' \
        'WantedBy=multi-user.target' >"$TREE/etc/systemd/system/mail.service"
    must inside systemctl enable mail
}

# A real one on loopback, too.
provide_tang() {
    must inside sh -ec 'mkdir /opt/tang && /usr/libexec/tangd-keygen /opt/tang'
    printf '%s\n' '[Install]' 'WantedBy=multi-user.target' '[Service]' \
        "ExecStart=socat TCP-LISTEN:7500,bind=127.0.0.1,reuseaddr,fork 'EXEC:/usr/libexec/tangd /opt/tang'" \
        >"$TREE/etc/systemd/system/tang.service"
    must inside systemctl enable tang
}

is_mailed() {
    grep "Redoubt: $1 on office" "$TREE/opt/mail/log"
}

# replica_has MACHINE PATH SNAPSHOT
replica_has() {
    on "$1" redoubt snapshot list "$2" | grep -w "$3"
}

add_users() {
    must booted sh -ec "for user in clerk nurse; do
        useradd --groups clinic \$user && printf 'a-password\na-password\n' | smbpasswd -s -a \$user
    done"
}

all_active() {
    [[ $(booted systemctl is-active "$@" | sort -u) == active ]]
}

smb() {
    booted smbclient -U "${SMB_USER:-clerk}%a-password" "//127.0.0.1/${SHARE:-office}" -c "$1"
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

rm -rf --one-file-system "$TREES"/installed-{host,second}
use_tree installed-host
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

must apt_install e2fsprogs man-db bash-completion samba samba-vfs-modules smbclient \
    openssh-server openssh-client clevis tang-common socat
must inside systemctl disable nmbd
provide_devices
: >"$TREE/etc/machine-id"
must cp -a "$TREE" "$TREES/installed-second"
must apt_install libiscsi-bin tgt clamav-daemon python3-aiosmtpd openssl
must inside systemctl disable tgt clamav-daemon{,.socket} clamav-freshclam
provide_mail_server
provide_tang
for machine in host second; do
    must systemd-machine-id-setup --root "$TREES/installed-$machine"
done
defer keep_journal
make_network
boot host
ok "man finds the pages" booted man -w redoubt nbdkit-redoubt-plugin redoubt-policy
ok "bash finds the completion" booted bash -c \
    'source /usr/share/bash-completion/bash_completion; __load_completion redoubt'

printf '%s\n' '/opt/usb.img /mnt/usb\040disk ext4 loop,nofail' >>"$TREE/etc/fstab"
must booted sh -ec "truncate -s 2G /opt/usb.img && mkfs.ext4 -q /opt/usb.img && mkdir '${REPLICA%/*}'
    systemctl daemon-reload && mount '${REPLICA%/*}'
    install -d /etc/redoubt && echo 'SHARE_OPTIONS=--interval 1s' >/etc/redoubt/office.conf"
wait_for booted bash -c ': </dev/tcp/127.0.0.1/587'
wait_for booted tang-show-keys 7500
SETUP=(redoubt setup office --size 256M --group clinic --replica "${REPLICA%/*}"
    --mail admin@example.org --smtp 127.0.0.1 --smtp-user redoubt@example.org
    --smtp-password-file /root/password --ca-file /opt/mail/mail.pem
    --unlock http://127.0.0.1:7500 --thumbprint="$(booted tang-show-keys 7500)")
echo PASSWORD >"$TREE/root/password"
ok "one command sets it all up" booted "${SETUP[@]}" || bail "nothing more to test"
note "$OUTPUT"
recovery_key=$(grep -A 1 '^Recovery key' <<<"$OUTPUT" | tail -n 1 | tr -d ' ')
ok "every unit runs" all_active "${UNITS[@]}"
ok "the confined snapshotter has mailed a test" is_mailed test
ok "the recovery key opens the replica" booted redoubt scrub "$REPLICA" --key-file - <<<"$recovery_key"
not_ok "and is nowhere on the machine" grep -rqF -e "$recovery_key" "$TREE"/{etc,var/log,root}
not_ok "nor is a key file" test -e "$TREE/etc/redoubt/office.key"
add_users

printf 'first draft' >"$TREE/srv/first"
printf 'second draft' >"$TREE/srv/second"
ok "a client saves a file" smb 'put /srv/first report.txt'
ok "the guard takes a frozen snapshot" booted redoubt guard snapshot /srv/office $VOLUME
sleep 1 # of the snapshots of one second, only the first is a Previous Version
must booted redoubt snapshot create $VOLUME good
ok "the snapshotter takes its own" \
    eventually reports 'any(.[]; .name | startswith("auto-"))' snapshot list $VOLUME
ok "the installed helper reads files" \
    reports 'any(.[]; .path == "report.txt")' files list $VOLUME good
ok "and runs under the snapshotter's unit" \
    eventually booted sh -c 'systemctl status redoubt-snapshotter@office | grep redoubt-files'
SMB_USER=nurse ok "a colleague saves over it" smb 'put /srv/second report.txt'
ok "the first draft is a Previous Version" eventually a_version_shows 'first draft'

must booted systemctl kill --signal KILL redoubt@office
ok "a killed server comes back" eventually reports .key_loaded status $VOLUME
ok "under a filesystem that goes on" booted sync -f /srv/office

printf 'saved last' >"$TREE/srv/last"
must smb 'put /srv/last last.txt'
must booted redoubt snapshot create $VOLUME before-reboot --lock 1d
must booted systemctl disable tang
ok "the machine shuts down" stop host
keep_journal
is "with no unit failing on the way" \
    "$(grep 'Failed with result' journal-host.log | grep -v "'signal'")" ""
BOOTED_UP_TO=systemd-user-sessions boot host
ok "without tang one can log in, and the server tells that it waits" \
    eventually grep -q key-needed "$TREE$VOLUME.events.jsonl"
must booted systemctl enable --now tang
ok "once tang is there, every unit starts" eventually all_active "${UNITS[@]}"
ok "with the last file saved" shows last.txt 'saved last'
wait_for booted bash -c ': </dev/tcp/127.0.0.1/587'
fails "setup sees the mail server's new certificate" 0 $'\ndone +send a test' booted "${SETUP[@]}"
is "and has nothing else to do" "$(grep '^done' <<<"$OUTPUT" | grep -vE 'policy|snapshotter|test')" ""
ok "all is well" eventually booted redoubt status $VOLUME --check

# The snapshotter starts while the disk is away, and must find it without another start.
must booted sh -ec "systemctl stop redoubt-snapshotter@office && umount '${REPLICA%/*}'"
must booted redoubt snapshot create $VOLUME unplugged --lock 1d
ok "the snapshotter starts without the backup disk" booted systemctl start redoubt-snapshotter@office
ok "and says so" eventually is_mailed job-failed
not_ok "with no replica under the bare mount point" booted test -e "$REPLICA"
must booted mount "${REPLICA%/*}"
ok "from its sandbox, it replicates once the disk is back" eventually replica_has host "$REPLICA" unplugged

must booted sh -c 'rm "/srv/office/00 Archive"/*'
ok "a decoy raises the alarm" eventually reports .active alarm show $VOLUME
ok "which is mailed" eventually is_mailed alarm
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
is "only the blank volume was not judged by its files" \
    "$(grep 'verdicts go by blocks' journal-host.log | grep -v 'holds no filesystem')" ""
is "the server could lock its keys in memory" "$(grep -c 'cannot be locked' journal-host.log)" 0
ok "the volume is sound" booted redoubt scrub $VOLUME

note "A separate file server, for a new volume on another disk"
boot second
must booted sh -ec "mkdir /data && truncate -s 2G /opt/data.img && mkfs.ext4 -q /opt/data.img
    mount /opt/data.img /data"
SETUP=(redoubt setup lab --size 256M --group clinic --directory /data --unlock key-file
    --file-server "${ADDRESS[second]}" --replica "ssh://replica@${ADDRESS[second]}")
LAB=/data/redoubt/lab.rdbt
fails "setup says what the backup host lacks" 1 'Recovery key.*useradd' booted "${SETUP[@]}"
note "$OUTPUT"
ok "whose lines run there" on second sh -ec "$(sed -n '/^If the backup/,/^FAILED/s/^    //p' <<<"$OUTPUT")"
ok "and then it finishes" booted "${SETUP[@]}"
cp "$TREE/etc/redoubt/lab.fileserver" "$TREE/srv/first" "$TREES/installed-second/srv"

MACHINE=second SHARE=lab
ok "one command makes the file server" booted redoubt setup lab --from /srv/lab.fileserver ||
    bail "nothing more to test"
note "$OUTPUT"
add_users
ok "a client saves a file there" smb 'put /srv/first report.txt'
ok "it shuts down" stop second
boot second
ok "and comes back with its units" eventually all_active redoubt-{attach,share,guard}@lab
SMB_USER=nurse ok "and the file" shows report.txt 'first draft'
must booted sh -c 'rm "/srv/lab/00 Archive"/*'
MACHINE=host
ok "its guard raises the alarm on the storage host" eventually reports .active alarm show $LAB
must booted redoubt snapshot create $LAB for-ssh --lock 1d
must booted systemctl restart redoubt-snapshotter@lab
ok "the confined snapshotter replicates over SSH" eventually replica_has second /backup/lab.rdbt for-ssh
must stop second

if [[ $1 == *.deb ]]; then
    must booted dpkg --purge redoubt
    ok "purging the package keeps volumes and keys" booted ls $VOLUME /etc/redoubt/{bindings,lab.key}
fi
done_testing
