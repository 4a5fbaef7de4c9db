# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# An attached volume with real files of two ordinary accounts, for the tests of restore.
source "$REDOUBT_SOURCE/tests/fileserver/attaching.sh"

SAMPLES=/usr/share/forensics-samples/original-files
STAFF=1000
declare -A ID=([root]=0 [alice]=1001 [bob]=1002)
must chmod 755 "$SCRATCH" "$SCRATCH/.."
must install -m 644 "$REDOUBT_SOURCE/tests/restore/share_files.py" .

# as USER COMMAND...
as() {
    setpriv --reuid "${ID[$1]}" --regid "${ID[$1]}" --groups $STAFF "${@:2}"
}

# harm USER overwrite|replace PATH...
harm() {
    must as "$1" "$PYTHON" share_files.py "${@:2}"
}

inventory() {
    "$PYTHON" share_files.py inventory "${1:-office}"
}

# is_as FILE [DIRECTORY]: what inventory printed earlier.
is_as() {
    diff "$1" <(inventory "${2:-office}")
}

snapshot() {
    must sync -f office
    must redoubt snapshot create "$VOLUME" "$1"
}

# open_office FILESYSTEM SIZE [CREATE-OPTION...]
open_office() {
    VOLUME=$1.rdbt
    make_volume "$VOLUME" "${@:2}"
    start_server s "$VOLUME"
    must attach "$(uri s)" office --mkfs "$1"
    must chown root:$STAFF office
    must chmod 2775 office
    must setfacl -m default:group:$STAFF:rwx office
}

close_office() {
    must redoubt detach office
    is "${VOLUME%.*}: nothing stays mounted or running" "$(leftovers)" ""
    stop s
    rm "$VOLUME"
}

# add_folder USER NAME: 12 real files.
add_folder() {
    must as "$1" mkdir -p "office/$2"
    must as "$1" cp --no-preserve=mode "$SAMPLES"/text1/a-text.{docx,odt,pdf} \
        "$SAMPLES"/text2/d-text.{docx,odt,pdf} "$SAMPLES"/pic1/debian{.png,_logo.jpg,_logo.png} \
        "$SAMPLES"/audio2/deleted.{mp3,ogg} /usr/share/common-licenses/GPL-3 "office/$2"
    must chmod -R g+w "office/$2"
}

# for_each_filesystem FUNCTION
for_each_filesystem() {
    "$1" ext4
    if grep -qw xfs /proc/filesystems || modprobe -q xfs; then
        "$1" xfs
    else
        skip XFS "the kernel has no XFS"
    fi
}

# plan_has EXPRESSION RESTORE-ARGUMENT...: prints it of `it`, the plan.
plan_has() {
    json_of redoubt restore office "${@:2}" --dry-run "$1"
}
