#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# `redoubt setup` is killed after each change that it makes, and goes on from there.
source "$REDOUBT_SOURCE/tests/lib/machine.sh"

SETUP=(redoubt setup office --size 256M --directory /mnt/raid --replica /mnt/usb
    --mail admin@example.org --smtp "127.0.0.1:$MAIL_PORT" --smtp-user a@example.org
    --smtp-password-file password --ca-file mail.pem)

# killed_at N: at its Nth fsync. Every second one follows a change.
killed_at() {
    strace -o /dev/null -e trace=fsync -e "inject=fsync:signal=KILL:when=$1" "${SETUP[@]}" \
        >sheet 2>progress
}

strace -o /dev/null true || skip_all "the kernel does not allow ptrace"
start_mail_server
start_tpm chip
must plug_in_disk /mnt/usb
must plug_in_disk /mnt/raid
echo PASSWORD >password

# Once, it is killed together with an mkfs that has written all but the superblock.
cat >bin/mkfs.ext4 <<'END'
#!/bin/bash
rm "$0"
mkfs.ext4 "$@" && dd if=/dev/zero of="${*: -1}" bs=4096 count=1 conv=fsync
kill -KILL "$(ps -o ppid= $PPID)" $PPID
END
chmod +x bin/mkfs.ext4

kills=0 point=2 reached=0
while killed_at $point 2>/dev/null; status=$? && ((status == 137 && ++kills < 60)); do
    if (($(wc -l <progress) > reached)); then
        reached=$(wc -l <progress) point=2
    else
        point=$((point + 2))
    fi
    ! grep -qE '^  \w{4,}-\w{4,}-' sheet || cp sheet printed
done
is "after $kills kills, it finishes" $status 0 || note "$(<progress)"
ok "which were many, and one of them in mkfs" test $kills -gt 12 -a ! -e bin/mkfs.ext4
! grep -qE '^  \w{4,}-\w{4,}-' sheet || cp sheet printed

must add_user ann users
ok "a user saves a file" smb_as ann 'put password letter'
ok "the test was mailed" grep 'Redoubt: test on office' mail.log
ok "all is well" eventually redoubt status /mnt/raid/redoubt/office.rdbt --check
grep -A 1 '^Recovery key' printed | tail -n 1 | tr -d ' ' >recovery
ok "the key on the sheet opens the replica" redoubt scrub /mnt/usb/office.rdbt --key-file recovery
ok "the sheet brings the volume back to its own disk" \
    grep -z 'cd /mnt/raid/redoubt.*--directory /mnt/raid' /etc/redoubt/office.sheet
ok "a dry run works" "${SETUP[@]}" --dry-run
not_ok "and finds nothing left to do" grep 'would do' <<<"$OUTPUT"
is "nothing unfinished lies about" "$(find /etc/redoubt /mnt -name '*pending*' -o -name '*.key*' -o -name '*draft*')" ""
done_testing
