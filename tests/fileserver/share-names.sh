#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# What share does to smb.conf, and with names that mean something to Samba.
source "$REDOUBT_SOURCE/tests/fileserver/colleagues.sh"

share() {
    redoubt share --smb-conf "$SMB_CONF" "$@"
}

setting() {
    testparm -s --section-name "$1" --parameter-name "$2" "$SMB_CONF" 2>/dev/null
}

make_volume office.rdbt 64M
start_server s office.rdbt
start_office_samba '# the admin wrote this' 'vfs objects = streams_xattr dirsort' '[theirs]' "path = $SCRATCH"
chmod 640 smb.conf
cp -p smb.conf original

fails "only an attachment can be shared" 1 'not a mount point' share "$SCRATCH"
must attach "$(uri s)" '100% sure' --mkfs ext4
fails "a path with % is refused by name" 1 '100% sure.*variable' share '100% sure' --name sure
must redoubt detach '100% sure'

path='Büro; 2 Étage #1'
must attach "$(uri s)" "$path"
echo hello >"$path/file"
for name in "$path" '50%' 'a]b' $'a\npath = x' ' a' 'a  b' GLOBAL '' $'\xff'; do
    LC_ALL=C fails "the name ${name@Q} is refused" 2 'cannot call a share' share "$path" --name "$name"
done
fails "a share of the admin's is not taken over" 1 "not Redoubt's" share "$path" --name THEIRS
ok "refusals leave smb.conf alone" cmp original smb.conf

name='Comptabilité générale'
must sync -f "$path"
must redoubt snapshot create office.rdbt one
ok "spaces, accents, ; and # work" share "$path" --name "$name"
ok "for a client too" smb_on "$name" 'get file fetched'
fails "with Previous Versions" 0 @GMT- smb_on "$name" 'allinfo file'
ok "and a history" smb_on "$name-history" ls
ok "what the admin wrote is untouched" cmp -n "$(stat -c %s original)" original smb.conf
is "and so is the file's mode" "$(stat -c %a smb.conf)" 640
is "global modules still apply" "$(setting "$name" 'vfs objects')" \
    'dirsort fruit streams_xattr acl_xattr shadow_copy2'

ok "removes the share" redoubt share "$path" --remove
ok "which restores smb.conf exactly" cmp original smb.conf

decomposed=$'Comptabilite\xcc\x81 ge\xcc\x81ne\xcc\x81rale'
must share "$path" --name "$decomposed" --versions 0
ok "a name with loose accents opens as Windows types it" smb_on "$name" ls
must share "$path" --name "$decomposed" --remove
ok "and either spelling removes it" cmp original smb.conf

must share "$path" --name "$name" --versions 0
sed -i "s/\[$name]/[$decomposed]/" smb.conf
must share "$path" --name "$name" --versions 0
is "a share that has loose accents already gets no twin" "$(grep '^\[Compta' smb.conf)" \
    "[$decomposed]"
must share "$path" --name "$name" --remove
ok "and is removed by the other spelling" cmp original smb.conf

must share "$path" --name Office --versions 0
printf '\t%s\n' 'valid users = alice' >>smb.conf
ok "shares a second time" share "$path" --name Office
is "in the same section" "$(grep -c '^\[Office\]' smb.conf)" 1
is "keeping the admin's addition" "$(setting Office 'valid users')" alice
must share "$path" --name Office --remove
is "which after removal does not pass to another share" "$(setting theirs 'valid users')" ''
is "because the section stays, switched off" "$(setting Office available)" No

must share "$path" --name Office
cp smb.conf working
while IFS='|' read -r line message; do
    { cat working && echo "$line"; } | tee edited >smb.conf
    fails "\`$line\` after END is found out" 1 "$message" share "$path" --name Office
    ok "and stays" cmp edited smb.conf
done <<EOF
vfs objects = recycle|Previous Versions. Make it .vfs objects = recycle fruit streams_xattr acl_xattr shadow_copy2
vfs objects = streams_xattr fruit acl_xattr shadow_copy2|turns off streams
shadow:snapdir = .snapshots|turns off Previous Versions
NT ACL Support = false|turns off Windows ACLs
EOF
{ cat working && echo 'vfs objects = recycle fruit streams_xattr acl_xattr shadow_copy2'; } >smb.conf
ok "the line that it proposes is accepted" share "$path" --name Office
echo 'vfs objects = recycle' >>smb.conf
ok "a running share tells of such a line too" eventually grep -qs 'turns off' "$REDOUBT_ATTACH_DIR"/*/log
{ cat working && printf '%s\n' '[Office-history]' "path = $SCRATCH"; } >smb.conf
fails "an admin's share keeps the history's name" 0 'another share has that name' share "$path" --name Office
is "and its folder" "$(setting Office-history path)" "$SCRATCH"

spawn follower share "$path" --name Front --foreground
await follower grep -q Sharing follower.log
is "in the foreground it shares" "$(setting Front available)" Yes
pkill -TERM -P "${PID[follower]}"
ok "until it is stopped" reap follower
is "and no longer" "$(setting Front available)" No

cp smb.conf working
echo 'available = yes' >>smb.conf
fails "a line that would share the bare mount point is refused" 1 "system's disk" share "$path" --name Front
cp working smb.conf

echo 'read only = perhaps' >>smb.conf
cp smb.conf broken
fails "a file that testparm rejects" 1 testparm share "$path" --name Other
ok "is not replaced" cmp broken smb.conf

must redoubt detach "$path"
is "nothing is left behind" "$(leftovers)" ""

done_testing
