/* SPDX-License-Identifier: BSD-3-Clause */
/* Compressed streams, which can only be checked from the front. */
#include "snapshotter/files/formats/formats.h"

#include <archive.h>
#include <errno.h>

#define SLOWNESS 4 /* of xz and bzip2, against deflate */
#define FEED_MAX 4096

enum format_finding check_gzip(struct file_probe *probe)
{
    struct inflated inflated = {0};
    enum format_finding finding;

    do {
        finding = probe_inflate(probe, inflated.end, probe->size, WRAPPING_GZIP, probe->allowance,
                                &inflated);
    } while (inflated.whole && probe_has(probe, inflated.end, "\x1f\x8b\x08"));
    return finding;
}

struct archive_feed {
    struct file_probe *probe;
    uint64_t offset;
    bool drained;
};

static la_ssize_t feed_archive(struct archive *archive, void *context, const void **bytes)
{
    struct archive_feed *feed = context;
    struct file_probe *probe = feed->probe;

    (void)archive;
    if (probe_exhausted(probe))
        return ARCHIVE_FATAL;

    struct span span = probe_view(probe, feed->offset, FEED_MAX);

    *bytes = span.bytes;
    feed->offset += span.length;
    feed->drained = span.length == 0;
    probe->spent += span.length * (SLOWNESS - 1);
    return (la_ssize_t)span.length;
}

/* Where libarchive was built without a library it would run a program, which it says by a warning.
 */
static bool enable_filter(struct archive *archive, struct file_probe *probe)
{
    if (probe_has(probe, 0, "\xfd"))
        return archive_read_support_filter_xz(archive) == ARCHIVE_OK;
    if (probe_has(probe, 0, "\x28"))
        return archive_read_support_filter_zstd(archive) == ARCHIVE_OK;
    if (probe_has(probe, 0, "\x04"))
        return archive_read_support_filter_lz4(archive) == ARCHIVE_OK;
    if (probe_has(probe, 0, "LZIP"))
        return archive_read_support_filter_lzip(archive) == ARCHIVE_OK;
    return archive_read_support_filter_bzip2(archive) == ARCHIVE_OK;
}

/* Only the raw format is enabled: the others convert names, and that would open files. */
static int unpack(struct archive *archive, struct archive_feed *feed)
{
    struct archive_entry *entry;
    int status;

    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    status = archive_read_open(archive, feed, NULL, feed_archive, NULL);
    /* If the filter declined the header, the bytes would pass as they are. */
    if (status == ARCHIVE_OK && archive_filter_count(archive) < 2)
        return ARCHIVE_FATAL;
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(archive, &entry);
    while (status == ARCHIVE_OK && !probe_exhausted(feed->probe)) {
        const void *bytes;
        size_t length = 0;
        la_int64_t offset;

        status = archive_read_data_block(archive, &bytes, &length, &offset);
        feed->probe->spent += length * SLOWNESS;
    }
    return status;
}

enum format_finding check_compressed(struct file_probe *probe)
{
    struct archive *archive = archive_read_new();
    struct archive_feed feed = {.probe = probe};
    enum format_finding finding = FINDING_FOREIGN;

    if (archive && enable_filter(archive, probe)) {
        int status = unpack(archive, &feed);

        if (status == ARCHIVE_EOF || probe->partial || archive_errno(archive) == ENOMEM)
            finding = FINDING_SOUND;
        else
            finding = feed.drained ? FINDING_SHORT : FINDING_BROKEN;
    }
    archive_read_free(archive);
    return finding;
}
