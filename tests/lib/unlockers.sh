# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2016
# A real TPM emulator and a real tang server, both on this machine alone. After servers.sh.

# The kernel lets one program at a time at a TPM, and clears away what it leaves there.
manage_tpm_sessions() {
    mkdir "$SCRATCH/tpm-manager" 2>/dev/null || return 0
    printf '%s\n' '#!/bin/bash' "exec 9<'$SCRATCH/tpm-manager' && flock 9" \
        'tpm2_flushcontext --tcti "$SYSTEMD_TPM2_DEVICE" --loaded-session &>/dev/null' \
        'tpm2_flushcontext --tcti "$SYSTEMD_TPM2_DEVICE" --transient-object &>/dev/null' \
        "exec $(command -v systemd-creds) \"\$@\"" >"$SCRATCH/tpm-manager/systemd-creds"
    chmod 755 "$SCRATCH/tpm-manager"{,/systemd-creds}
    PATH=$SCRATCH/tpm-manager:$PATH
}

# start_tpm NAME: another name is another chip. systemd-creds finds it through the variable.
start_tpm() {
    local state=$SCRATCH/$1
    mkdir -p "$state"
    manage_tpm_sessions
    until TPM_PORT=${TPM_PORT:-$(free_port)} && ! port_is_open $((TPM_PORT + 1)); do TPM_PORT=; done
    export SYSTEMD_TPM2_DEVICE=swtpm:host=127.0.0.1,port=$TPM_PORT
    spawn tpm swtpm socket --tpm2 --tpmstate "dir=$state" --flags not-need-init,startup-clear \
        --server "type=tcp,bindaddr=127.0.0.1,port=$TPM_PORT" \
        --ctrl "type=tcp,bindaddr=127.0.0.1,port=$((TPM_PORT + 1))"
    await tpm port_is_open $((TPM_PORT + 1))
}

# Sets TANG to its URL, and THUMBPRINT. It is the same server each time.
start_tang() {
    [[ -d $SCRATCH/tang ]] || { mkdir "$SCRATCH/tang" && /usr/libexec/tangd-keygen "$SCRATCH/tang" 2>/dev/null; }
    TANG_PORT=${TANG_PORT:-$(free_port)}
    export TANG=http://127.0.0.1:$TANG_PORT
    spawn tang socat "TCP-LISTEN:$TANG_PORT,bind=127.0.0.1,reuseaddr,fork" \
        "EXEC:/usr/libexec/tangd $SCRATCH/tang"
    await tang port_is_open "$TANG_PORT"
    THUMBPRINT=$(jose jwk thp -a S256 -i "$(grep -l '"sign"' "$SCRATCH"/tang/*.jwk)")
    export THUMBPRINT
}
