# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# A machine on which Redoubt has just been installed: a mount namespace with its own /etc, /run,
# /srv and so on, and with tests/lib/systemctl in place of systemd. Accounts, Samba and sshd are real.
[[ ${IN_MACHINE:-} ]] || ! unshare --mount true 2>/dev/null || IN_MACHINE=yes exec unshare --mount bash "$0" "$@"
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"
source "$REDOUBT_SOURCE/tests/lib/unlockers.sh"
[[ ${IN_MACHINE:-} ]] || skip_main_job "a private /etc needs a mount namespace"

unset REDOUBT_KEY_FILE REDOUBT_ATTACH_DIR REDOUBT_BINDING_DIR
SMB_PORT=$(free_port)
SSH_PORT=$(free_port)
MAIL_PORT=$(free_port)
export SCRATCH

# The server's account may not be able to reach the build tree, so all run a copy.
mkdir -p "$SCRATCH/bin/.libs"
cp "$REDOUBT"{,-files,-relay,-send} "$REDOUBT_SOURCE/tests/lib/systemctl" "$SCRATCH/bin"
cp "$REDOUBT_BUILD"/.libs/*.so "$SCRATCH/bin/.libs"
[[ $SANITIZER != address ]] || cp "$REDOUBT_SOURCE"/tests/lib/sanitized/nbdkit* "$SCRATCH/bin"
chmod 755 "$SCRATCH" "$SCRATCH/.."
PATH=$SCRATCH/bin:$PATH

# cover ROOT FOLDER: puts ROOT/FOLDER in its place. What the test itself needs stays in sight.
cover() {
    local needed hidden
    mkdir -p "$1$2"
    exec {hidden}<"$2"
    mount --bind "$1$2" "$2" || return
    for needed in "$REDOUBT_SOURCE" "$REDOUBT_BUILD" "${TMPDIR%/*}"; do
        [[ $needed != "$2"/* ]] ||
            mount --mkdir --no-canonicalize --bind "/proc/self/fd/$hidden${needed#"$2"}" "$needed" || return
    done
    exec {hidden}<&-
}

# new_machine NAME: this mount namespace becomes one. It keeps only the accounts of people.
new_machine() {
    local root=$SCRATCH/$1 folder
    mkdir -p "$root"/run/{systemd/system,sshd} "$root/var/lib/homes" && cp -a /etc "$root" || return
    rm -rf "$root"/etc/{redoubt,systemd/system/*,ssh/ssh_host_*}
    for folder in /etc /run /srv /mnt /var/lib /var/log; do
        cover "$root" $folder || return
    done
    ! getent passwd redoubt >/dev/null || userdel --force redoubt
    echo HOME=/var/lib/homes >/etc/default/useradd
    install -D "$REDOUBT_SOURCE/admin/systemd/redoubt.sysusers" /etc/sysusers.d/redoubt.conf
    samba_globals "$root/samba" "$SMB_PORT" >/etc/samba/smb.conf
    printf '%s\n' "ListenAddress 127.0.0.1:$SSH_PORT" "Port $SSH_PORT" 'PidFile none' 'UsePAM yes' \
        'HostKey /etc/ssh/ssh_host_key' 'AuthenticationMethods publickey' \
        "SetEnv PATH=$SCRATCH/bin:/usr/bin:/bin" >/etc/ssh/sshd_config
    printf '%s\n' 'Host vault' 'HostName 127.0.0.1' "Port $SSH_PORT" >/etc/ssh/ssh_config
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_key
}

# Makes a second machine, on which `on_file_server COMMAND...` runs.
# shellcheck disable=SC2016
new_file_server() {
    export -f cover new_machine samba_globals
    spawn file-server env SMB_PORT="$SMB_PORT" SSH_PORT="$SSH_PORT" unshare --mount \
        bash -c 'new_machine file-server && touch "$SCRATCH/file-server/ready" && exec sleep infinity'
    await file-server test -e "$SCRATCH/file-server/ready"
    defer on_file_server systemctl halt
}

on_file_server() {
    nsenter --mount --target "${PID["file-server"]}" --wd="$SCRATCH" "$@"
}

start_sshd() {
    spawn sshd /usr/sbin/sshd -D -e
    await sshd port_is_open "$SSH_PORT"
}

# Its password is PASSWORD, its certificate mail.pem, and each subject goes to mail.log.
start_mail_server() {
    spawn mail "$PYTHON" -u "$REDOUBT_SOURCE/tests/snapshotter/receivers.py" "$MAIL_PORT" PASSWORD
    await mail port_is_open "$MAIL_PORT"
}

# converse COMMAND... -- PROMPT ANSWER...: runs it on a terminal, and prints all that it shows.
converse() {
    "$PYTHON" - "$@" <<'END'
import os, pty, sys
split = sys.argv.index("--")
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:split])
script, shown = sys.argv[split + 1:], ""
try:
    while text := os.read(terminal, 4096).decode():
        print(text, end="")
        shown += text
        if script and script[0] in shown:
            os.write(terminal, f"{script[1]}\n".encode())
            script, shown = script[2:], ""
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) or len(script))
END
}

# plug_in_disk MOUNTPOINT: an empty filesystem of its own.
plug_in_disk() {
    mount --mkdir -t tmpfs -o mode=755,size=2G disk "$1" && defer umount --lazy "$1"
}

# smb_as USER COMMANDS: on the share `office`.
smb_as() {
    smbclient -s /dev/null -p "$SMB_PORT" -U "$1%secret" -t 120 //127.0.0.1/office -c "$2"
}

# add_user NAME GROUP [RUNNER]
add_user() {
    ${3:-} useradd --groups "$2" "$1" && ${3:-} smbpasswd -s -a "$1" <<<$'secret\nsecret'
}

must new_machine host
defer systemctl halt
