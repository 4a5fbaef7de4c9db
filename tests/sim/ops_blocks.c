/* SPDX-License-Identifier: BSD-3-Clause */
/* What a client does: read, write, zero, flush and ask for extents. */
#include "common/bytes.h"
#include "tests/sim/sim.h"

#include <inttypes.h>

#define BYTES_AT " %" PRIu64 " bytes at block %" PRIu64 "+%" PRIu64

/* A range of one version, within one stretch. */
struct request {
    struct model_version *version;
    uint64_t offset, length;
    struct value *blocks; /* from the one that holds `offset` */
};

/* The part of a request that falls into one block. */
struct piece {
    struct value *block;
    uint64_t start, length; /* within the block */
    uint64_t done;          /* bytes of the request before it */
};

static bool next_piece(const struct request *request, struct piece *piece)
{
    piece->done += piece->length;
    piece->block = piece->block ? piece->block + 1 : request->blocks;
    piece->start = (request->offset + piece->done) % BLOCK_BYTES;
    piece->length = min_u64(BLOCK_BYTES - piece->start, request->length - piece->done);
    return piece->length > 0;
}

static bool pick_range(struct site *site, struct model_version *version,
                       const struct stretch *stretch, const char *verb, struct request *request)
{
    static const uint64_t grains[] = {BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES, SECTOR_BYTES, 1};
    struct dice *dice = site_dice(site);
    uint64_t room = version ? stretch_bytes(stretch, version) : 0;
    if (room == 0)
        return false;

    uint64_t grain = DICE_PICK(dice, grains);
    uint64_t start = dice_one_in(dice, 4) ? 0 : dice_below(dice, room) / grain * grain;
    uint64_t longest = dice_one_in(dice, 2) ? room : BLOCK_BYTES;
    uint64_t length = divide_up(dice_between(dice, 1, longest), grain) * grain;
    *request = (struct request){
        .version = version,
        .offset = stretch->first_block * BLOCK_BYTES + start,
        .length = min_u64(length, room - start),
        .blocks = &version->blocks[stretch->index + start / BLOCK_BYTES],
    };
    site_trace(site, "%s '%s'" BYTES_AT, verb, version->name, request->length,
               request->offset / BLOCK_BYTES, request->offset % BLOCK_BYTES);
    return true;
}

static bool pick_request(struct site *site, unsigned kinds, const char *verb,
                         struct request *request)
{
    const struct terrain *terrain = site->model.terrain;
    uint64_t index = dice_below(site_dice(site), terrain->stretch_count);
    return pick_range(site, site_pick(site, kinds), &terrain->stretches[index], verb, request);
}

/* Noise, then zeros: lz4 packs such blocks into anything from one sector to all eight. */
static void invent_data(struct dice *dice, uint8_t *data, uint64_t length)
{
    for (uint64_t done = 0; done < length; done += BLOCK_BYTES) {
        uint64_t bytes = min_u64(BLOCK_BYTES, length - done);
        uint64_t noise = dice_one_in(dice, 3) ? bytes : dice_between(dice, 1, bytes);
        if (dice_one_in(dice, 16))
            noise = 0;
        dice_fill(dice, data + done, noise);
        memset(data + done + noise, 0, bytes - noise);
    }
}

/* A request that failed has changed some of its blocks, each wholly. This finds out which. */
static void settle_failed_write(struct site *site, const struct request *request)
{
    uint8_t found[BLOCK_BYTES];
    disk_disarm(site->rig.disk);
    for (struct piece piece = {0}; next_piece(request, &piece);) {
        uint64_t offset = request->offset + piece.done - piece.start;
        uint64_t length = min_u64(BLOCK_BYTES, request->version->size - offset);
        if (volume_read(site->rig.volume, request->version->id, found, length, offset) < 0)
            site_fail(site, "block %" PRIu64 " is lost to a failed write", offset / BLOCK_BYTES);
        if (memcmp(found, piece.block->fallback->bytes, length) == 0)
            *piece.block = *piece.block->fallback;
        else if (memcmp(found, piece.block->bytes, length) != 0)
            site_fail(site, "a failed write has garbled block %" PRIu64, offset / BLOCK_BYTES);
    }
}

static void conclude_write(struct site *site, const struct request *request, const uint8_t *data,
                           int result)
{
    for (struct piece piece = {0}; next_piece(request, &piece);)
        model_write(piece.block, data ? data + piece.done : NULL, piece.start, piece.length);
    if (site_accept_or_full(site, result, data ? "write" : "zero"))
        site_count(site, EVENT_WRITE);
    else if (!site_has_failed(site))
        settle_failed_write(site, request);
}

static void write_range(struct site *site, const struct request *request)
{
    static uint8_t data[SIM_REQUEST_BYTES];
    invent_data(site_dice(site), data, request->length);
    int result = volume_write(site->rig.volume, request->version->id, data, request->length,
                              request->offset);
    conclude_write(site, request, data, result);
}

void sim_write(struct site *site)
{
    struct request request;
    if (pick_request(site, HEADS, "write", &request))
        write_range(site, &request);
}

void sim_rewrite_block(struct site *site, const struct rug *rug)
{
    site_trace(site, "  meanwhile, write block %" PRIu64, rug->offset / BLOCK_BYTES);
    write_range(site, &(struct request){rug->head, rug->offset, BLOCK_BYTES, rug->block});
}

/* Leaves a snapshot with so many leaves of its own that deleting it takes several steps. */
static void write_everywhere(struct site *site)
{
    const struct terrain *terrain = site->model.terrain;
    struct model_version *head = site_pick(site, HEADS);
    struct request request;
    for (unsigned i = 0; i < terrain->stretch_count && !site_is_down(site); i++)
        if (pick_range(site, head, &terrain->stretches[i], "write", &request))
            write_range(site, &request);
}

static void zero_range(struct site *site)
{
    struct request request;
    if (!pick_request(site, HEADS, "zero", &request))
        return;
    int result = volume_zero(site->rig.volume, request.version->id, request.length, request.offset);
    conclude_write(site, &request, NULL, result);
}

/* One request over terabytes, from the start of one stretch to the end of a later one. */
static void zero_stretches(struct site *site)
{
    const struct terrain *terrain = site->model.terrain;
    struct model_version *head = site_pick(site, HEADS);
    uint64_t first = dice_below(site_dice(site), terrain->stretch_count);
    uint64_t last = dice_between(site_dice(site), first, terrain->stretch_count - 1);
    const struct stretch *stretches = terrain->stretches;
    if (!head || stretch_bytes(&stretches[last], head) == 0)
        return;

    uint64_t start = stretches[first].first_block * BLOCK_BYTES;
    uint64_t end =
        stretches[last].first_block * BLOCK_BYTES + stretch_bytes(&stretches[last], head);
    site_trace(site, "zero '%s' from stretch %" PRIu64 " to %" PRIu64, head->name, first, last);
    int result = volume_zero(site->rig.volume, head->id, end - start, start);
    for (uint64_t s = first; s <= last; s++) {
        const struct request part = {head, stretches[s].first_block * BLOCK_BYTES,
                                     stretch_bytes(&stretches[s], head),
                                     &head->blocks[stretches[s].index]};
        conclude_write(site, &part, NULL, result);
    }
}

static void read_range(struct site *site)
{
    static uint8_t data[SIM_REQUEST_BYTES];
    struct request request;
    if (!site->rig.options.keyring || !pick_request(site, HEADS | SNAPSHOTS, "read", &request))
        return;
    const uint8_t *first_block = request.blocks->bytes;
    uint64_t first_offset = request.offset - request.offset % BLOCK_BYTES;
    if (model_is_writable(request.version) && first_offset + BLOCK_BYTES <= request.version->size)
        site->rug = (struct rug){request.version, request.blocks, first_offset};
    int result =
        volume_read(site->rig.volume, request.version->id, data, request.length, request.offset);
    site->rug.head = NULL;
    if (!site_accept(site, result, "read"))
        return;
    for (struct piece piece = {0}; next_piece(&request, &piece);) {
        const uint8_t *expected = piece.done == 0 ? first_block : piece.block->bytes;
        if (memcmp(data + piece.done, expected + piece.start, piece.length) != 0)
            site_fail(site, "block %" PRIu64 " of '%s' reads wrong",
                      (request.offset + piece.done) / BLOCK_BYTES, request.version->name);
    }
}

static void ask_extent(struct site *site)
{
    struct request request;
    uint64_t length;
    bool hole;
    if (!site->rig.options.keyring || !pick_request(site, HEADS | SNAPSHOTS, "extent", &request))
        return;
    int result = volume_extent(site->rig.volume, request.version->id, request.length,
                               request.offset, &length, &hole);
    if (!site_accept(site, result, "extent"))
        return;
    if (length == 0 || length > request.length)
        site_fail(site, "an extent of %" PRIu64 " bytes", length);
    request.length = length;
    for (struct piece piece = {0}; next_piece(&request, &piece);)
        if (hole != (piece.block->bytes == model_hole))
            site_fail(site, "an extent mistakes data and holes");
}

static void flush(struct site *site)
{
    if (site->model.replica)
        return;
    site_trace(site, "flush");
    if (site_accept(site, volume_flush(site->rig.volume), "flush"))
        model_flush(&site->model);
}

const struct operation block_operations[] = {
    {sim_write, 56},  {write_everywhere, 8}, {zero_range, 10}, {zero_stretches, 2},
    {read_range, 12}, {ask_extent, 2},       {flush, 28},      {NULL, 0},
};
