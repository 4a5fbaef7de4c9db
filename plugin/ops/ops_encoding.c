/* SPDX-License-Identifier: BSD-3-Clause */
/* Changing how a volume's blocks are stored: its cipher and its compression. */
#include "common/bytes.h"
#include "common/units.h"
#include "ops/recording.h"
#include "ops/tree_job.h"
#include "store/api/rotation.h"
#include "volume/cipher_choice.h"
#include "volume/describe.h"
#include "volume/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/statvfs.h>

struct recipher {
    const struct cipher *cipher;
    int wait;
    int new_writes_only;
};

static int refuse_replica(struct call *call)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    if (!status.replica)
        return 0;
    return problem_set(call->problem, -EROFS,
                       "a replica stores blocks as they arrive; make this change on the primary");
}

static int read_request(struct call *call, struct recipher *request)
{
    const char *name;
    int allow_weak = false;
    int error =
        call_unpack(call, "{s:s, s?b, s?b, s?b}", "cipher", &name, "allow_weak", &allow_weak,
                    "wait", &request->wait, "new_writes_only", &request->new_writes_only);
    if (error)
        return error;
    return cipher_choose(name, allow_weak, &request->cipher, call->problem);
}

static uint64_t other_ciphers(const struct version_info *info, const struct cipher *cipher)
{
    return info->ciphers & ~((uint64_t)1 << cipher->id);
}

/* A head's figures are those of the last checkpoint, so this takes one first. */
static int describe_head(struct call *call, struct version_info *head)
{
    int error = volume_checkpoint(call->volume, call->problem);
    return error ? error : version_find(call->volume, VERSION_HEAD, "", head, call->problem);
}

/* What the filesystem under the volume can still give, with what the file holds unused. */
static uint64_t host_room(const struct call *call, const struct volume_status *status)
{
    struct statvfs host;
    if (open_volume_io(call->opened)->fixed_size ||
        statvfs(open_volume_path(call->opened), &host) != 0)
        return UINT64_MAX;
    return (uint64_t)host.f_bavail * host.f_frsize +
           excess(status->backing_bytes, status->used_bytes + status->reserved_bytes);
}

/* Blocks of the head's own are freed as they are rewritten; those in a snapshot are not. */
static int check_space(struct call *call, const struct version_info *head,
                       const struct volume_status *status, const char *way_out)
{
    uint64_t needed;
    int error = usage_shared(call->volume, head->id, &needed, call->problem);
    if (error)
        return error;
    const uint64_t on_host = host_room(call, status);
    const uint64_t room = min_u64(status->free_bytes, on_host);
    if (needed <= room)
        return 0;
    return problem_set(
        call->problem, -ENOSPC,
        "rewriting needs %s of free space, as snapshots keep the old blocks, but the "
        "%s has %s; nothing was rewritten. Delete snapshots, %s, or %s",
        format_size(needed).text, room == on_host ? "host's filesystem" : "volume",
        format_size(room).text,
        room == on_host ? "free space on the host" : "raise the capacity with `redoubt resize`",
        way_out);
}

static int switch_cipher(struct call *call, const struct cipher *cipher, bool reseal)
{
    open_volume_lock_changes(call->opened);
    struct volume_status status;
    volume_status(call->volume, &status);
    int error =
        volume_set_encoding(call->volume, cipher->id, status.compression, reseal, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error && cipher->id != status.cipher)
        call_record(
            call, "cipher-changed",
            json_pack("{s:s, s:b}", "cipher", cipher->name, "weakens", cipher->weakness != NULL));
    return error;
}

static int begin(struct call *call, const struct recipher *request)
{
    struct version_info head;
    int error = describe_head(call, &head);
    if (error)
        return error;
    struct volume_status status;
    volume_status(call->volume, &status);

    const bool reseal = !request->new_writes_only;
    if (reseal && status.resealing && status.cipher == request->cipher->id)
        return 0; /* Go on from where it stopped. */
    /* Blocks under a retired key are rewritten too. */
    if (reseal &&
        (other_ciphers(&head, request->cipher) || keyring_at(volume_keyring(call->volume), 1)))
        error = check_space(call, &head, &status, "use --new-writes-only");
    return error ? error : switch_cipher(call, request->cipher, reseal);
}

static int finish(struct call *call)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    uint64_t offset = 0;
    int more;
    while ((more = volume_reseal_step(call->volume, &offset)) > 0) {
        if (!call_progress(call, "rewriting", min_u64(offset, status.size), status.size)) {
            more = -EINTR;
            break;
        }
    }
    if (more == 0)
        return 0;
    return problem_set(call->problem, more,
                       "new writes are as asked, but not all old blocks are rewritten yet: "
                       "%s. The work goes on whenever the volume is served and has space, or when "
                       "this command is run again",
                       more == -EINTR ? "interrupted" : error_text(more));
}

static json_t *describe_holdout(struct call *call, const struct version_info *info,
                                uint64_t ciphers)
{
    json_t *names = json_array();
    for (unsigned id = 1; id <= CIPHER_ID_MAX; id++) {
        const struct cipher *cipher = cipher_by_id(id);
        if (ciphers >> id & 1)
            json_array_append_new(names, json_string(cipher ? cipher->name : "unknown"));
    }
    json_t *item = name_version(call, info);
    json_object_set_new(item, "ciphers", names);
    return item;
}

static int emit_holdouts(struct call *call, enum version_kind kind, const struct cipher *cipher)
{
    struct version_id *ids;
    size_t count;
    int error = list_versions(call->volume, kind, &ids, &count);
    if (error)
        return problem_set(call->problem, error,
                           "the cipher is changed, but the snapshots could not be listed: %s",
                           error_text(error));
    for (size_t i = 0; i < count && !error; i++) {
        struct version_info info;
        if (version_describe(call->volume, ids[i], &info) == 0 && info.kind == kind &&
            other_ciphers(&info, cipher))
            error = call_emit(call, describe_holdout(call, &info, other_ciphers(&info, cipher)));
    }
    free(ids);
    return error;
}

static int report(struct call *call, const struct cipher *cipher)
{
    /* Read first: if rewriting had ended by then, the head's figures below are the final ones. */
    struct volume_status status;
    volume_status(call->volume, &status);
    struct version_info head;
    int error = describe_head(call, &head);
    if (!error)
        error = emit_holdouts(call, VERSION_SNAPSHOT, cipher);
    if (!error)
        error = emit_holdouts(call, VERSION_CLONE, cipher);
    if (error)
        return error;
    return call_reply(call, "{s:s, s:b, s:b}", "cipher", cipher->name, "resealing",
                      status.resealing, "complete", !other_ciphers(&head, cipher));
}

/*
 * {cipher, allow_weak?, wait?, new_writes_only?} -> {cipher, resealing, complete}, and an item for
 * each snapshot and clone that has blocks under another cipher
 */
static int run_recipher(struct call *call)
{
    struct recipher request = {0};
    int error = read_request(call, &request);
    if (!error)
        error = refuse_replica(call);
    if (!error)
        error = begin(call, &request);
    if (!error && (request.wait || !open_volume_is_server(call->opened)))
        error = finish(call);
    return error ? error : report(call, request.cipher);
}

/* -> {resealing}. A server goes on in the background. */
static int run_reseal(struct call *call)
{
    struct version_info head;
    struct volume_status status;
    int error = call_unpack(call, "{}") ?: refuse_replica(call) ?: describe_head(call, &head);
    volume_status(call->volume, &status);
    const struct cipher *cipher = cipher_by_id(status.cipher);
    if (!error && !cipher)
        return problem_set(call->problem, -ENOTSUP, "the volume's cipher is not available here");
    if (!error)
        error = check_space(call, &head, &status, "do without --reseal")
                    ?: switch_cipher(call, cipher, true);
    const bool background = open_volume_is_server(call->opened);
    if (!error && !background)
        error = finish(call);
    return error ?: call_reply(call, "{s:b}", "resealing", background);
}

/* {compression} -> {compression} */
static int run_compress(struct call *call)
{
    const char *name;
    int error = call_unpack(call, "{s:s}", "compression", &name);
    if (!error)
        error = refuse_replica(call);
    if (error)
        return error;
    const bool lz4 = strcasecmp(name, "lz4") == 0;
    if (!lz4 && strcasecmp(name, "none") != 0)
        return problem_set(call->problem, -EINVAL, "unknown compression '%s'; use lz4 or none",
                           name);

    open_volume_lock_changes(call->opened);
    struct volume_status status;
    volume_status(call->volume, &status);
    error =
        volume_set_encoding(call->volume, status.cipher, lz4 ? COMPRESSION_LZ4 : COMPRESSION_NONE,
                            status.resealing, call->problem);
    open_volume_unlock_changes(call->opened);
    return error ? error : call_reply(call, "{s:s}", "compression", lz4 ? "lz4" : "none");
}

const struct operation encoding_operations[] = {
    {"recipher", ROLE_ADMIN, NEEDS_WRITE, run_recipher},
    {"reseal", ROLE_ADMIN, NEEDS_WRITE, run_reseal},
    {"compress", ROLE_ADMIN, NEEDS_WRITE, run_compress},
    {0},
};
