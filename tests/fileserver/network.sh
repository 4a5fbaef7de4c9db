#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# TLS, allowed addresses and the single writer. Addresses in 127/8 stand for different hosts.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

mkdir volumes
for name in office lab; do make_volume volumes/$name.rdbt 16M; done
port=$(free_port)

serve() {
    stop s
    spawn s redoubt serve volumes --listen "127.0.0.1:$port" "$@"
    await s port_is_open "$port"
}

# clients PYTHON: runs it with connect(HOST, EXPORT), refused(HOST, EXPORT) and listed(HOST).
clients() {
    nbd_python -c "
import socket, time
def greet(host, export):
    handle = nbd.NBD()
    handle.set_opt_mode(True)
    handle.set_export_name(export)
    peer = socket.create_connection(('127.0.0.1', $port), source_address=(f'127.0.0.{host}', 0))
    handle.connect_socket(peer.detach())
    return handle
def connect(host, export):
    handle = greet(host, export)
    handle.opt_go()
    return handle
def refused(host, export):
    try:
        connect(host, export).shutdown()
    except nbd.Error:
        return True
    return False
def listed(host):
    names = []
    greet(host, '').opt_list(lambda name, _: names.append(name))
    return sorted(names)
def admitted_soon(host, export):
    return any(not refused(host, export) or time.sleep(0.1) for _ in range(600))
$1"
}

# refuses DESCRIPTION STATUS REGEX SERVE-OPTION...
refuses() {
    fails "$1" "$2" "$3" timeout 60 redoubt serve volumes "${@:4}"
}

# A stand-in for nbdkit, so that nothing listens beyond loopback even if the check is lost.
mkdir stand-in
printf '%s\n' '#!/bin/sh' 'echo "would run nbdkit $*" >&2' 'exit 1' | install /dev/stdin stand-in/nbdkit
for where in 0.0.0.0 '[::]:10809'; do
    PATH=$SCRATCH/stand-in:$PATH refuses "$where needs TLS or a flag" 2 --insecure --listen "$where"
done
PATH=$SCRATCH/stand-in:$PATH refuses "the flag is taken" 1 'would run.*--ipaddr=0.0.0.0' \
    --listen 0.0.0.0 --insecure
here=(--listen "127.0.0.1:$port")
refuses "a bad port" 2 '1 to 65535' --listen 127.0.0.1:70000
refuses "a bad network" 2 'prefix length' "${here[@]}" --allow 127.0.0.0/33
refuses "a rule for a misspelt volume" 2 'no volume "ofice"' "${here[@]}" --allow ofice=127.0.0.2
refuses "a missing key file" 1 --generate-psk "${here[@]}" --tls-psk absent
refuses "a file that holds no key" 1 USER:KEY "${here[@]}" --tls-psk key
refuses "missing certificates" 1 ca-cert.pem "${here[@]}" --tls-certificates volumes

serve --tls-psk keys.psk --generate-psk
is "a generated key is private" "$(stat -c %a keys.psk)" 600
like "and has 256 bits" "$(<keys.psk)" '^redoubt:[0-9a-f]{64}$'
not_ok "it is not in the log" grep -F "$(cut -d: -f2 keys.psk)" s.log
cp keys.psk copy.psk
serve --tls-psk keys.psk --generate-psk
tls=nbds://redoubt@127.0.0.1:$port/office
ok "a copy of it connects, after a restart too" nbdinfo "$tls?tls-psk-file=copy.psk"
printf 'redoubt:%064d\n' 1 >wrong.psk
fails "a wrong key is refused" 1 gnutls_handshake nbdinfo "$tls?tls-psk-file=wrong.psk"
fails "so is a client without TLS" 1 'opt_go.*(not supported|TLS)' \
    nbdinfo "nbd://127.0.0.1:$port/office"

# certify DIRECTORY ROLE AUTHORITY
certify() {
    local signer=(--generate-certificate --load-ca-certificate "$3/ca-cert.pem"
        --load-ca-privkey "$3/ca-key.pem") uses=(tls_www_"$2" signing_key 'ip_address = 127.0.0.1')
    [[ $2 == ca ]] && signer=(--generate-self-signed) uses=(ca cert_signing_key)
    mkdir -p "$1"
    printf '%s\n' "cn = $2" 'expiration_days = 2' "${uses[@]}" >template
    must certtool --generate-privkey --key-type ecdsa --outfile "$1/$2-key.pem"
    must certtool "${signer[@]}" --load-privkey "$1/$2-key.pem" --template template \
        --outfile "$1/$2-cert.pem"
}
for role in ca server client; do certify pki $role pki; done
for role in ca client; do certify stranger $role stranger; done
mkdir nameless
cp pki/ca-cert.pem stranger
cp pki/ca-cert.pem nameless
serve --tls-certificates pki --allow office=127.0.0.1 --allow lab=127.0.0.1
tls="nbds://127.0.0.1:$port/office?tls-certificates"
# In TLS 1.3 the client has finished its handshake before the server judges its certificate.
HUNG_UP='gnutls_(handshake|record)|disconnected'
ok "a client with a certificate connects" nbdinfo "$tls=pki"
fails "one from another authority is refused" 1 "$HUNG_UP" nbdinfo "$tls=stranger"
fails "so is one without" 1 "$HUNG_UP" nbdinfo "$tls=nameless"

must redoubt snapshot create volumes/office.rdbt one
serve --allow 127.0.0.0/29 --allow office=127.0.0.2/31 --shared lab
ok "the address filter turns others away" clients 'assert refused(9, "lab") and not refused(5, "lab")'
ok "a volume is limited to its addresses, snapshots included" clients '
assert refused(4, "office") and refused(4, "office@one") and not refused(3, "office@one")
assert listed(4) == ["lab"] and listed(2) == ["lab", "office", "office@one"]'
ok "one host may write through many connections, and then another" clients '
first = [connect(2, "office") for _ in range(3)]
assert refused(3, "office") and not refused(3, "office@one")
first.pop().shutdown()
assert refused(3, "office")
for handle in first:
    handle.shutdown()
assert admitted_soon(3, "office")'
like "the log names the writer" "$(<s.log)" '127.0.0.2 is writing to office'
ok "a shared volume takes two" clients 'both = connect(2, "lab"), connect(3, "lab")'

stop s
spawn s redoubt serve volumes/office.rdbt "${here[@]}"
await s port_is_open "$port"
ok "the default export is no way round" clients 'one = connect(2, ""); assert refused(3, "office")'

done_testing
