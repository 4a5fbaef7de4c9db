#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup` with a bucket, and its sheet once nothing else is left.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

unset "${!AWS_@}"
export HOME=$SCRATCH
VOLUME=/var/lib/redoubt/office.rdbt
SECRET='se/cret+#;x'
SETUP=(redoubt setup office --size 128M --group clerks --no-guard --unlock key-file)

# A bucket in memory that knows one access key, and keeps no locks while there is a file `lax`.
spawn bucket env PYTHONPATH="$REDOUBT_SOURCE/tests/s3:$PYTHONPATH" "$PYTHON" -c '
import os, signal, s3_model, s3_proxy
def judge(request):
    model.keeps_locks = not os.path.exists("lax")
    if "Credential=" + open("key-id").read().strip() + "/" not in request.headers["authorization"]:
        return s3_proxy.refusal(403, "InvalidAccessKeyId")
model = s3_model.Model()
model.reset(judge)
print(model.port, file=open("port", "w"), flush=True)
signal.pause()'
await bucket test -s port
ENDPOINT=http://127.0.0.1:$(<port)
echo FIRST >key-id
must plug_in_disk /mnt/usb

# as_account KEY-ID COMMAND...
as_account() {
    AWS_ENDPOINT_URL=$ENDPOINT AWS_ACCESS_KEY_ID=$1 AWS_SECRET_ACCESS_KEY=$SECRET "${@:2}"
}

# shellcheck disable=SC2317
all_have_arrived() {
    [[ $(json_of redoubt status "$VOLUME" '[each["state"] for each in it["replicas"]].count("ok")') == "$1" ]]
}

fails "without a login, setup says where to give one" 1 'AWS_ACCESS_KEY_ID' \
    "${SETUP[@]}" --replica s3://backups/office
fails "a wrong one is refused" 1 'cannot use s3://backups/office.*nothing was changed' \
    as_account WRONG "${SETUP[@]}" --replica s3://backups/office
touch lax
fails "so is a bucket whose locks do not hold" 1 'deleted a locked object' \
    as_account FIRST "${SETUP[@]}" --replica s3://backups/office
rm lax
not_ok "before anything is made" test -e /etc/redoubt

ok "a bucket alone, by questions" converse "${SETUP[@]}" --replica s3://backups/office/ -- \
    'its address' '' 'by mail' '' endpoint "$ENDPOINT" region '' 'id of' FIRST 'secret key' "$SECRET" \
    'Go ahead' y || bail "nothing to test"
tr -d '\r' <<<"$OUTPUT" >shown
key=$(grep -A 1 '^Recovery key' shown | tail -n 1 | tr -d ' ')
ok "gets a copy from the snapshotter" eventually all_have_arrived 1
is "the login is in one file, for the server alone" \
    "$(grep -rlF "$SECRET" /etc/redoubt /var/lib/redoubt ./*.log shown | xargs stat -c '%n %U %G %a')" \
    '/etc/redoubt/office.s3-credentials root redoubt 640'
ok "the policy passes its check" redoubt snapshotter --policy /etc/redoubt/office.policy --check
must cp /etc/redoubt/office.sheet sheet

ok "a disk is added beside it" redoubt setup office --replica /mnt/usb --replica s3://backups/office
like "which leaves the bucket, and the sheet has both" "$OUTPUT" \
    'Replica +/mnt/usb/office.rdbt, and s3://backups/office.*already done +keep a locked replica'
like "with a way for each alone" "$OUTPUT" 'If only the bucket is left.*If the bucket cannot be reached'
echo 'the accounts' >/srv/office/ledger
must sync -f /srv/office
must redoubt snapshot create $VOLUME last
echo SECOND >key-id
printf '%s\r\n' "endpoint_url=$ENDPOINT" aws_access_key_id=SECOND "aws_secret_access_key=\"$SECRET\"" >login
chmod 600 login
ok "a new access key comes from a file" redoubt setup office --replica s3://backups/office --credentials login
ok "and both replicas are well" eventually all_have_arrived 2
must redoubt replicate $VOLUME s3://backups/office --snapshot last --credentials login

note "A second bucket, at another provider"
spawn other env PYTHONPATH="$REDOUBT_SOURCE/tests/s3:$PYTHONPATH" "$PYTHON" -c '
import signal, s3_model
print(s3_model.Model().port, file=open("other-port", "w"), flush=True)
signal.pause()'
await other test -s other-port
other_provider() {
    ENDPOINT=http://127.0.0.1:$(<other-port) as_account THIRD "$@"
}
fails "cannot have the first one's address" 1 'name another prefix.*--forget' \
    other_provider redoubt setup office --replica s3://backups/office
printf '[replication second]\nto = s3://backups/second\n' >>/etc/redoubt/office.policy
ok "but another" other_provider redoubt setup office --replica s3://backups/second
is "and each keeps its login" "$(cat /etc/redoubt/office{,.second}.s3-credentials | grep -oE 'SECOND|THIRD' | xargs)" \
    'SECOND THIRD'

note "All is lost but the bucket, and the first sheet is followed"
systemctl halt
must rm -r /var/lib/redoubt /etc/redoubt /etc/systemd/system/enabled /mnt/usb/office.rdbt
fails "a new volume may not take its place" 1 'holds a replica already' \
    as_account SECOND "${SETUP[@]}" --replica s3://backups/office
sed -n '/IS LOST/,$ s/^    //p' sheet | sed 's/SNAPSHOT/last/' >steps
ok "its commands work" eval "printf '%s\n' SECOND '$SECRET' $key | bash -e steps"
is "the files are back" "$(cat /srv/office/ledger)" 'the accounts'
ok "and the bucket is kept up again" eventually all_have_arrived 1
done_testing
