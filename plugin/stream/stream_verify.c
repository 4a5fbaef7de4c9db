/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/stream_verify.h"

#include "stream/changes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/*
 * A tag shows that a block once stood at its place, but not that it belongs to this snapshot, nor
 * that none is left out. So the volume's own copy, while it has one, is walked alongside.
 */
struct stream_checker {
    struct stream_verdict *verdict;
    struct problem *problem;
    struct sealer *sealer;
    struct changes changes;
    struct change_run run; /* what is left of the local run */
};

static int wrong_block(const struct stream_checker *checker, uint64_t block, const char *fault)
{
    return problem_set(checker->problem, -EBADMSG, "the block at offset %" PRIu64 " %s",
                       block * BLOCK_BYTES, fault);
}

static bool find_local(struct volume *volume, const struct snapshot_record *record,
                       struct version_id *id)
{
    struct version_info info;
    if (version_find(volume, VERSION_SNAPSHOT, record->name, &info, NULL) != 0)
        return false;
    *id = info.id;
    return record_equal(&info.record, record);
}

/* False at the end, or when the local copy can no longer be read, which ends the comparison. */
static bool have_local_change(struct stream_checker *checker)
{
    if (checker->verdict->compared && !checker->run.count &&
        changes_next(&checker->changes, &checker->run) < 0)
        checker->verdict->compared = false;
    return checker->verdict->compared && checker->run.count;
}

static int compare_frame(struct stream_checker *checker, const struct frame *frame)
{
    static const struct seal hole;
    struct change_run *run = &checker->run;
    for (uint64_t i = 0; i < frame->count; i++) {
        uint64_t block = frame->block + i;
        bool expected = have_local_change(checker);
        if (!checker->verdict->compared)
            return 0;
        if (expected && run->block < block)
            return wrong_block(checker, run->block, "is missing");
        if (!expected || run->block != block ||
            !seal_equal(&run->pointers->seal, frame->seals ? &frame->seals[i] : &hole))
            return wrong_block(checker, block, "is not the one that belongs there");
        run->block++;
        run->pointers++;
        run->count--;
    }
    return 0;
}

static int open_blocks(struct stream_checker *checker, const struct frame *frame)
{
    uint8_t plain[SEAL_MAX_LENGTH];
    const uint8_t *data = frame->data;
    int error = 0;
    for (uint64_t i = 0; !error && i < frame->count; i++) {
        error = sealer_open(checker->sealer, &frame->seals[i], frame->block + i, data, plain);
        if (error == -EBADMSG)
            wrong_block(checker, frame->block + i, "fails its tag");
        else if (error)
            problem_set(checker->problem, error, "cannot use a block's cipher here: %s",
                        error_text(error));
        data += frame->seals[i].length;
    }
    explicit_bzero(plain, sizeof plain);
    checker->verdict->bytes += frame->data_bytes;
    return error;
}

static int check_frames(struct stream_checker *checker, struct frame_reader *reader)
{
    struct frame frame;
    int error;
    while (!(error = frame_read(reader, &frame, checker->problem)) && frame.type != FRAME_END) {
        error = frame_is_loss(&frame) ? wrong_block(checker, frame.block, "is lost")
                                      : compare_frame(checker, &frame);
        if (!error && frame.type == FRAME_BLOCKS)
            error = open_blocks(checker, &frame);
        if (error)
            return error;
    }
    if (!error && have_local_change(checker))
        return wrong_block(checker, checker->run.block, "is missing");
    return error;
}

int stream_verify(struct volume *volume, const struct keyring *keyring,
                  const struct stream_source *source, struct stream_verdict *verdict,
                  struct problem *problem)
{
    const struct stream_header *header = &verdict->header;
    memset(verdict, 0, sizeof *verdict);
    int error = stream_header_read(source, &verdict->header, NULL, problem);
    if (error)
        return error;
    if (!snapshot_record_authentic(&header->snapshot, keyring))
        return problem_set(problem, -EKEYREJECTED,
                           snapshot_record_signed(&header->snapshot, keyring)
                               ? "it was made under a master key after that had been retired"
                               : "it was not made with this volume's key");

    struct stream_checker checker = {.verdict = verdict, .problem = problem};
    struct version_id snapshot = {0}, base = {0};
    verdict->compared = find_local(volume, &header->snapshot, &snapshot) &&
                        (!header->has_base || find_local(volume, &header->base, &base));
    changes_begin(&checker.changes, volume, base, snapshot, 0);

    struct frame_reader *reader = frame_reader_new(source, header);
    if (!reader || sealer_new(keyring, &checker.sealer) != 0)
        error = problem_set(problem, -ENOMEM, "out of memory");
    else
        error = check_frames(&checker, reader);
    sealer_free(checker.sealer);
    free(reader);
    return error;
}
