/* SPDX-License-Identifier: BSD-3-Clause */
/* A head's lease travels the way of its blocks, so a crash keeps none that is ahead of them. */
#include "store/api/blocks.h"
#include "store/checkpoint.h"
#include "store/head.h"
#include "store/journal.h"
#include "store/write.h"

#include <errno.h>

int volume_get_lease(struct volume *volume, struct version_id id, struct lease *lease)
{
    volume_lock(volume);
    const struct head *head = head_find(volume, id.serial);
    if (head)
        *lease = head->lease;
    volume_unlock(volume);
    return head ? 0 : -ESTALE;
}

/* A reader that does not know leases would take one in the journal for damage. May wait. */
static int require_feature(struct volume *volume)
{
    if (!volume->super.journals_leases) {
        volume->super.journals_leases = true;
        volume->leases_from_generation = open_generation(volume);
    }
    return checkpoint_through(volume, volume->leases_from_generation);
}

int volume_set_lease(struct volume *volume, struct version_id id, struct lease lease)
{
    struct head *head;
    volume_lock(volume);
    int error = write_admit(volume, id, URGENCY_ESSENTIAL, 0, 0);
    if (!error)
        error = require_feature(volume);
    if (!error)
        error = head_for_writing(volume, id, &head);
    if (!error) {
        head_set_lease(head, lease);
        journal_append_lease(volume, id, lease);
    }
    volume_unlock(volume);
    return error;
}

/* Less than a rollback releases, so that after recovery on a full volume there is some room
 * besides. */
static uint64_t cushion_pages(const struct volume *volume)
{
    return volume->super.recovery_pages / 2;
}

uint64_t volume_lease_cushion_bytes(struct volume *volume)
{
    volume_lock(volume);
    const uint64_t pages = cushion_pages(volume);
    volume_unlock(volume);
    return pages * PAGE_BYTES;
}

uint64_t lease_cushion_to_leave(struct volume *volume, struct version_id id, uint64_t pages)
{
    bool leased = false;
    for (const struct head *head = volume->heads; head < volume->heads + volume->head_count;
         head++) {
        if (head->lease.writer && head->id.serial == id.serial) {
            (void)reserve_check(volume, URGENCY_WRITE, pages + cushion_pages(volume));
            return 0;
        }
        leased |= head->lease.writer != 0;
    }
    return leased ? cushion_pages(volume) : 0;
}
