/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/label.h"

#include "common/hex.h"
#include "common/members.h"

#include <errno.h>

int label_decode(const json_t *reply, struct volume_label *label, struct problem *problem)
{
    const json_t *copies = json_object_get(reply, "copies");
    *label = (struct volume_label){.keyslots_count = json_array_size(copies),
                                   .replica = member_flag(reply, "replica")};
    bool understood =
        label->keyslots_count <= sizeof label->keyslots / sizeof *label->keyslots &&
        hex_decode(json_string_value(json_object_get(reply, "id")), label->id, sizeof label->id) &&
        hex_decode(member_text(reply, "table"), &label->keyslots[0].table, KEY_TABLE_BYTES);
    for (unsigned i = 0; understood && i < label->keyslots_count; i++)
        understood = hex_decode(json_string_value(json_array_get(copies, i)), &label->keyslots[i],
                                sizeof *label->keyslots);
    return understood ? 0
                      : problem_set(problem, -EPROTO,
                                    "the server's key slots make no sense to this version; "
                                    "restart it");
}

int label_fetch(struct control *control, struct volume_label *label, struct problem *problem)
{
    json_t *reply = NULL;
    const int error = control_call(control, "key.slots", NULL, &reply, problem)
                          ?: label_decode(reply, label, problem);
    json_decref(reply);
    return error;
}

int label_of_volume(const char *path, struct volume_label *label, struct problem *problem)
{
    struct control *control = control_new(path, &(struct control_options){0});
    const int error = control ? label_fetch(control, label, problem)
                              : problem_set(problem, -ENOMEM, "out of memory");
    (void)control_close(control, NULL);
    return error;
}
