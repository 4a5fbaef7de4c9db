/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/acts.h"

#include "common/bytes.h"
#include "volume/memo.h"

#include <errno.h>

#define PIN_BYTES 24

struct log_pin acts_pin(struct volume *volume)
{
    uint8_t at[PIN_BYTES] = {0};
    if (volume)
        memo_read(volume, MEMO_PIN, at, sizeof at);
    return (struct log_pin){get_le64(at), {get_le64(at + 8), get_le64(at + 16)}};
}

/* It costs a checkpoint, which a full volume needs for better things. An older pin still holds. */
static void move_pin(struct open_volume *opened, struct volume *volume, const struct log_pin *old,
                     const struct log_pin *pin)
{
    struct volume_status status;
    uint8_t at[PIN_BYTES];
    if (!volume || memcmp(old, pin, sizeof *pin) == 0)
        return;
    volume_status(volume, &status);
    if (!status.writable || status.full)
        return;
    put_le64(at, pin->end);
    put_le64(at + 8, pin->hash[0]);
    put_le64(at + 16, pin->hash[1]);
    open_volume_lock_changes(opened);
    (void)memo_write(volume, MEMO_PIN, at, sizeof at, NULL);
    open_volume_unlock_changes(opened);
}

/* What has overwritten the start may be wanted too, and only a repair may replace it. */
static bool start_is_foreign(struct open_volume *opened)
{
    struct volume_label label;
    return volume_probe(open_volume_io(opened), &label, NULL) == 0 && label.start_lost;
}

int acts_record(struct open_volume *opened, struct volume *volume, const struct log_act *act)
{
    if (!open_volume_has_key(opened) && start_is_foreign(opened))
        return -EUCLEAN;
    const struct log_pin old = acts_pin(volume);
    struct log_pin pin = old;
    const int error = logbook_append(open_volume_logbook(opened), act, &pin);
    move_pin(opened, volume, &old, &pin);
    return error;
}

int acts_news(struct open_volume *opened, struct volume *volume, uint64_t *after, json_t *news)
{
    const struct log_pin old = acts_pin(volume);
    struct log_pin pin = old;
    const int error = logbook_news(open_volume_logbook(opened), &pin, after, news);
    move_pin(opened, volume, &old, &pin);
    return error;
}
