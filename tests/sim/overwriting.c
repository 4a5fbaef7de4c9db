/* SPDX-License-Identifier: BSD-3-Clause */
/* Losing the start of the disk at any point of a checkpoint, and what must be left far away. */
#include "store/copies.h"
#include "tests/sim/sim.h"

#include <errno.h>

static void wipe_superblocks(struct disk *disk)
{
    disk_wipe(disk, 0, 1);
    disk_wipe(disk, SUPERBLOCK_SPACING / PAGE_BYTES, SUPERBLOCK_SPACING / PAGE_BYTES + 1);
}

/* The cut may have torn the far copy, and then this would be a second fault. */
static bool far_copy_is_intact(struct disk *disk, struct superblock *super)
{
    struct superblock_copies copies;
    struct disk *trial = disk_copy(disk);
    wipe_superblocks(trial);
    const bool intact =
        copies_read(disk_io(trial), NULL, &copies, NULL) == 0 && copies.intact[FAR_COPY];
    disk_free(trial);
    if (intact)
        *super = copies.best;
    return intact;
}

/* The journal is spared, so the model still holds; but the store cannot know that. */
void site_overwrite_start(struct site *site)
{
    struct rig *rig = &site->rig;
    struct superblock super;
    disk_disarm(rig->disk);
    if (!far_copy_is_intact(rig->disk, &super))
        return;
    site_trace(site, "THE START IS OVERWRITTEN");
    site_count(site, EVENT_START_LOST);
    const uint64_t bitmap = group_start(&super.geometry, 0);
    wipe_superblocks(rig->disk);
    disk_wipe(rig->disk, bitmap + BITMAP_NODE_PAGES, bitmap + group_header_pages(0));

    rig->options.keyring = site_keyring(site);
    if (!super.clean && !super.replica) {
        if (rig_open(rig) != -EUCLEAN)
            site_fail(site, "a journal that may have been overwritten is believed");
        rig->options.discard_journal = true;
    }
    if (rig_open(rig) != 0)
        site_fail(site, "cannot open from the far superblock: %s", rig->problem.text);
    rig->options.discard_journal = false;
    rig_cut(rig, site_dice(site));
}

void check_far_copies(struct site *site)
{
    struct disk *disk = site->rig.disk;
    struct superblock_copies copies;
    site_accept(site, copies_read(disk_io(disk), NULL, &copies, NULL), "reading the superblock");
    const uint64_t far_page = copies.best.far.page;
    for (uint64_t page = far_page_before(disk_pages(disk)); page; page = far_page_before(page)) {
        const uint8_t *bytes = disk_peek(disk, page);
        if (page == far_page ? !bytes || memcmp(bytes, copies.page[FIRST_COPY], PAGE_BYTES) != 0
                             : bytes && memcmp(bytes, "REDOUBT\x1a", 8) == 0)
            site_fail(site, "the far superblock is %s", page == far_page ? "stale" : "doubled");
    }
    if (site->far_page && site->far_page != far_page)
        site_count(site, EVENT_FAR_MOVE);
    site->far_page = far_page;
}
