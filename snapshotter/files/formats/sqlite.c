/* SPDX-License-Identifier: BSD-3-Clause */
/* SQLite, page by page. Amid a transaction the pages need not agree with one another. */
#include "snapshotter/files/formats/formats.h"

#define HEADER_BYTES 100
#define PAGES_SEEN_MAX 256
#define POINTERS_SEEN 64

static bool is_sound_tree_page(const uint8_t *page, uint32_t page_size)
{
    bool leaf = page[0] & 8;
    const uint8_t *pointers = page + (leaf ? 8 : 12);
    size_t cells = get_be16(page + 3);

    for (size_t i = 0; i < min_u64(cells, POINTERS_SEEN); i++)
        if (get_be16(pointers + 2 * i) >= page_size)
            return false;
    return cells * 2 < page_size && get_be16(page + 1) < page_size;
}

static bool is_sound_page(struct file_probe *probe, uint64_t at, uint32_t page_size)
{
    uint8_t page[12 + 2 * POINTERS_SEEN];

    probe_read(probe, at, page, sizeof page);
    if (page[0] == 10 || page[0] == 13)
        return is_sound_tree_page(page, page_size);
    /* Overflow and free pages start with a page number, and pointer maps with a small type. */
    return page[0] <= 5 || get_be32(page) <= probe->size / page_size;
}

enum format_finding check_sqlite(struct file_probe *probe)
{
    uint8_t header[HEADER_BYTES];

    if (!probe_read(probe, 0, header, sizeof header))
        return FINDING_SHORT;

    uint32_t page_size = get_be16(header + 16) == 1 ? 65536 : get_be16(header + 16);

    if (page_size < 512 || page_size & (page_size - 1) ||
        memcmp(header + 21, "\x40\x20\x20", 3) != 0)
        return FINDING_BROKEN;

    uint64_t pages = probe->size / page_size;
    uint64_t seen = min_u64(pages, min_u64(PAGES_SEEN_MAX, probe->allowance / 8192));

    probe->partial |= seen < pages;
    for (uint64_t i = 0; i < seen; i++) {
        uint64_t step = pages / seen;
        uint64_t page = i == 0 ? 0 : i * step + mix_u64(i) % step;

        if (!is_sound_page(probe, page ? page * page_size : HEADER_BYTES, page_size))
            return FINDING_BROKEN;
    }

    bool count_is_current = get_be32(header + 24) == get_be32(header + 92);

    return count_is_current && get_be32(header + 28) > pages ? FINDING_SHORT : FINDING_SOUND;
}
