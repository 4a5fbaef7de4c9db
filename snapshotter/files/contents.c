/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/contents.h"

#include "common/bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static int fetch(struct contents *contents, size_t length, uint64_t offset, struct problem *problem)
{
    if (contents->cancelled && contents->cancelled())
        return problem_set(problem, -EINTR, "interrupted");

    struct control_request request = {
        .operation = "watch.read",
        .arguments = json_pack("{s:s, s:I, s:I}", "name", contents->name, "offset",
                               (json_int_t)offset, "length", (json_int_t)length),
        .stream = contents->exchange};

    lseek(contents->exchange, 0, SEEK_SET);
    return control_send(contents->control, &request, NULL, problem);
}

static int read_contents(void *context, uint8_t *buffer, size_t length, uint64_t offset,
                         struct problem *problem)
{
    struct contents *contents = context;
    size_t within = min_u64(length, excess(contents->reader.size, offset));
    int error = within ? fetch(contents, within, offset, problem) : 0;

    if (!error && pread(contents->exchange, buffer, within, 0) != (ssize_t)within)
        return problem_set(problem, -EIO, "the server sent too little of %s", contents->name);
    memset(buffer + within, 0, length - within);
    return error;
}

int contents_open(struct contents *contents, struct control *control, const char *name,
                  uint64_t size, struct problem *problem)
{
    *contents =
        (struct contents){.reader = {.context = contents, .read = read_contents, .size = size},
                          .control = control,
                          .exchange = memfd_create("redoubt-blocks", MFD_CLOEXEC)};
    if (contents->exchange < 0)
        return problem_set(problem, -errno, "cannot make a buffer: %s", error_text(-errno));
    snprintf(contents->name, sizeof(contents->name), "%s", name);
    return 0;
}

void contents_close(struct contents *contents)
{
    if (contents->control && contents->exchange >= 0)
        close(contents->exchange);
    contents->control = NULL;
}

static int bad_reply(struct problem *problem)
{
    return problem_set(problem, -EPROTO,
                       "the server's reply makes no sense; restart it, so that "
                       "it is of this command's version");
}

static int open_side(struct contents *contents, struct control *control, json_t *side,
                     struct problem *problem)
{
    const char *name;
    json_int_t size, data_bytes;

    if (json_unpack(side, "{s:s, s:I, s:I}", "name", &name, "size", &size, "data_bytes",
                    &data_bytes) != 0)
        return bad_reply(problem);

    int error = contents_open(contents, control, name, size, problem);

    contents->reader.data_bytes = data_bytes;
    return error;
}

static int unpack_sample(json_t *reply, struct sample *sample, struct problem *problem)
{
    json_t *extents = json_object_get(reply, "extents");

    sample->written_bytes = json_integer_value(json_object_get(reply, "written_bytes"));
    sample->count = min_u64(json_array_size(extents), SAMPLE_EXTENTS_MAX);
    for (size_t i = 0; i < sample->count; i++) {
        json_int_t offset, length, lead;
        int cut;

        if (json_unpack(json_array_get(extents, i), "[IIIb]", &offset, &length, &lead, &cut) != 0 ||
            (offset | length | lead) % BLOCK_BYTES != 0)
            return bad_reply(problem);
        sample->extents[i] = (struct sampled_extent){offset, length, lead, cut};
    }
    return 0;
}

int assess_snapshots(struct control *control, const char *old, const char *new,
                     bool import_under_way, struct assessment *assessment, struct problem *problem)
{
    struct contents before = {0};
    struct contents after = {0};
    struct sample sample;
    json_t *reply = NULL;
    json_t *arguments = json_pack("{s:s*, s:s}", "old", old, "new", new);
    int error = arguments ? control_call(control, "watch.sample", arguments, &reply, problem)
                          : problem_set(problem, -EINVAL, "a snapshot's name must be UTF-8");

    if (!error)
        error = unpack_sample(reply, &sample, problem);
    if (!error)
        error = open_side(&before, control, json_object_get(reply, "old"), problem);
    if (!error)
        error = open_side(&after, control, json_object_get(reply, "new"), problem);
    if (!error)
        error = assess(&(struct comparison){before.reader, after.reader, &sample, import_under_way},
                       assessment, problem);
    contents_close(&before);
    contents_close(&after);
    json_decref(reply);
    return error;
}
