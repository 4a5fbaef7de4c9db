/* SPDX-License-Identifier: BSD-3-Clause */
/* A head's lease travels the way of its blocks, so a crash keeps none that is ahead of them. */
#include "store/blocks.h"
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
