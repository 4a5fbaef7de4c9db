/* SPDX-License-Identifier: BSD-3-Clause */
/* `redoubt key rotate`, and the rotation that follows the removal of a key. */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_key.h"
#include "common/units.h"
#include "crypto/key_table.h"
#include "volume/describe.h"

#include <stdio.h>

static int draw_next_key(struct volume_keys *keys)
{
    const int error = keyring_generate_next(keys->keyring, &keys->next);
    return error ? fail("cannot make a new master key: %s", error_text(error)) : EXIT_DONE;
}

int keys_shut_out(const struct invocation *invocation, struct volume_keys *keys)
{
    int error = key_table_update(&keys->slots, keys->keyring, NULL);
    if (!error && !option_given(invocation, "no-rotate")) {
        if (!keyslots_in_state(&keys->slots, KEYSLOT_LACKS_HALF))
            return draw_next_key(keys);
        error = key_table_owe_rotation(&keys->slots.table, keys->keyring);
    }
    return error ? fail("cannot edit the key table: %s", error_text(error)) : EXIT_DONE;
}

void keys_warn_of_lacking(const struct invocation *invocation, const struct volume_keys *keys)
{
    notice("the master key cannot be rotated until each key from release 1.0.0 has been presented: "
           "run `redoubt key rotate %s` once with %s. One that is lost goes with `redoubt key "
           "remove --slot`",
           invocation->operands[0], describe_lacking_slots(&keys->slots).text);
}

int keys_rotate(struct invocation *invocation, const struct volume_keys *keys, json_t *arguments)
{
    json_t *result = NULL;
    const int status = keys_call(invocation, keys, "key.rotate", arguments, &result);
    const int64_t retired_ms = (int64_t)member_number(result, "retired_ms");
    if (retired_ms > wall_clock_ms() + (int64_t)MINUTE_MS)
        notice("warning: the volume has seen a date in the future, so the old master key still "
               "vouches for snapshots that are dated up to %s; check the clock",
               format_time(retired_ms).text);
    json_decref(result);
    return status;
}

static void print_rotation(const json_t *result)
{
    puts("Rotated the master key. All keys work as before, and read all history.");
    if (json_object_get(result, "resealing"))
        puts(member_flag(result, "resealing")
                 ? "The server is resealing the present data; `redoubt status` shows when it is "
                   "done."
                 : "The present data is resealed under it. Snapshots stay as they were.");
}

static int reseal(struct invocation *invocation, json_t *result)
{
    json_t *outcome = NULL;
    const int status = session_call(invocation, "reseal", NULL, &outcome);
    if (status != EXIT_DONE)
        notice("the master key was rotated all the same");
    json_object_update_new(result, outcome);
    return status;
}

static int rotate(struct invocation *invocation, struct volume_keys *keys)
{
    /* Then it is another key that has to be presented, and a person who has it. */
    if (keyslots_in_state(&keys->label.keyslots[0], KEYSLOT_LACKS_HALF))
        session_forgo_bindings(invocation);
    int status = keys_begin_edit(invocation, keys);
    const bool ready = !keyslots_in_state(&keys->slots, KEYSLOT_LACKS_HALF);
    if (status == EXIT_DONE && ready)
        status = draw_next_key(keys);
    /* Without a rotation, this still stores the half of the key that was presented. */
    if (status == EXIT_DONE)
        status = keys_store(invocation, keys);
    if (status != EXIT_DONE)
        return status;
    if (!ready) {
        keys_warn_of_lacking(invocation, keys);
        return fail("nothing was rotated yet, but the key in slot %u is ready", keys->opened);
    }
    json_t *result = json_pack("{s:b}", "rotated", true);
    if (option_given(invocation, "reseal"))
        status = reseal(invocation, result);
    if (status == EXIT_DONE)
        return print_result(invocation, result, print_rotation);
    json_decref(result);
    return status;
}

static int run_rotate(struct invocation *invocation)
{
    return with_keys(invocation, rotate);
}

static const struct command_option options[] = {
    {"reseal", OPTION_FLAG, NULL, "also rewrite the present data under the new key"},
    {0},
};

static const struct command key_rotate = {
    .name = "key rotate",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Start a new master key",
    .details =
        "From now on data is written under a new master key, which no key that was removed "
        "earlier can get. It takes one valid key; the others go on working, and all read the "
        "whole history. Clients stay connected. `key change` and `key remove` do this too.",
    .example = "redoubt key rotate office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options},
    .run = run_rotate,
};
COMMAND(key_rotate)
