# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
source "$REDOUBT_SOURCE/tests/lib/tap.sh"

mkdir room
ok "the drill runs" redoubt drill --every 1s --files 60 --directory room
like "it does damage" "$OUTPUT" 'Files scrambled: 15 of 60'
like "which the alarm finds by files" "$OUTPUT" 'Alarm: damage to [0-9]+ files in'
like "times detection and recovery" "$OUTPUT" 'Time to detect: +[0-9.]+ s.Time to recover: [0-9.]+ s'
like "puts back only those" "$OUTPUT" 'Files put back: +15[^0-9]'
like "keeps the good work, unlike a rollback" "$OUTPUT" '12 of 12 kept; a rollback .* aside 12[^0-9]'
like "loses no file" "$OUTPUT" 'Files lost: +0$'
is "and leaves nothing behind" "$(ls -A room)" ""
fails "a directory that is missing is named" 1 nowhere redoubt drill --directory nowhere
done_testing
