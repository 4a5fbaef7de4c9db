/* SPDX-License-Identifier: BSD-3-Clause */
/* One pass over a file: buffered reading and inflating, counted against an allowance. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_PROBE_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_PROBE_H

#include "common/bytes.h"
#include "snapshotter/files/formats/examine.h"

#define PROBE_VIEW_MAX ((size_t)64 << 10)

enum format_finding {
    FINDING_SOUND, /* as far as the allowance went */
    FINDING_LOCKED,
    FINDING_SHORT,
    FINDING_BROKEN,
    FINDING_FOREIGN, /* it only shares a short signature with the format */
};

struct file_probe {
    uint64_t size;
    uint64_t allowance;
    uint64_t spent;
    uint64_t last_offset; /* of the latest read, and so near the flaw if one was found */
    bool partial;         /* a larger allowance would have checked more */
    bool failed;          /* a read did, and gave zeros instead */
    struct probe_buffers *buffers;
};

struct span {
    const uint8_t *bytes; /* valid until the probe is used again */
    size_t length;
};

int probe_open(struct file_probe *probe, const struct specimen *specimen);
void probe_close(struct file_probe *probe);

/* Starts a pass that owes nothing to those before it. */
void probe_restart(struct file_probe *probe, uint64_t allowance);

/* Fewer than `length` bytes only at the end of the file, or beyond PROBE_VIEW_MAX. */
struct span probe_view(struct file_probe *probe, uint64_t offset, uint64_t length);

/* As many bytes as are cheap to get, for going through a range. Empty only at its end. */
struct span probe_next(struct file_probe *probe, uint64_t offset, uint64_t end);

/* False, with zeros for what is missing, if the file ends first. */
bool probe_read(struct file_probe *probe, uint64_t offset, void *buffer, size_t length);
bool probe_has(struct file_probe *probe, uint64_t offset, const char *text);

/* Every loop asks this. It also charges for a turn, so that none goes on for free. */
bool probe_exhausted(struct file_probe *probe);

/* What may be spent on an optional check at `offset`, so that some is left for further on. */
uint64_t probe_share(const struct file_probe *probe, uint64_t offset);

/* Whether that share covers `cost`. If not, the caller is taken to skip the check. */
bool probe_affords(struct file_probe *probe, uint64_t offset, uint64_t cost);

uint32_t probe_crc32(struct file_probe *probe, uint64_t offset, uint64_t length);

enum wrapping {
    WRAPPING_NONE,
    WRAPPING_ZLIB,
    WRAPPING_GZIP
};

struct inflated {
    bool whole; /* the rest is set only then */
    uint64_t end;
    uint64_t size;
    uint32_t crc; /* with WRAPPING_NONE */
};

/* Inflates what starts at `offset` and must stop by `end`, until about `limit` is spent. */
enum format_finding probe_inflate(struct file_probe *probe, uint64_t offset, uint64_t end,
                                  enum wrapping wrapping, uint64_t limit,
                                  struct inflated *inflated);

static inline bool probe_holds(const struct file_probe *probe, uint64_t offset, uint64_t length)
{
    return offset <= probe->size && length <= probe->size - offset;
}

static inline const uint8_t *span_find(struct span span, const char *text)
{
    return memmem(span.bytes, span.length, text, strlen(text));
}

const uint8_t *span_find_last(struct span span, const char *text);

#endif
