/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/setup.h"

#include "admin/setup/host_files.h"
#include "common/heap_text.h"
#include "volume/backing.h"

#include <string.h>

static void wipe(const char *text)
{
    explicit_bzero((char *)text, strlen(text));
}

const char *setup_text(struct setup *setup, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    words_add(&setup->texts, "%s", text);
    wipe(text);
    return setup->texts.list[setup->texts.count - 1];
}

const char *setup_file(struct setup *setup, const char *ending)
{
    return setup_text(setup, SETTINGS_FOLDER "/%s.%s", setup->name, ending);
}

bool volume_is_there(const struct setup *setup)
{
    return backing_image(setup->volume) || path_exists(setup->volume);
}

void setup_free(struct setup *setup)
{
    for (size_t i = 0; i < setup->texts.count; i++)
        wipe(setup->texts.list[i]);
    words_free(&setup->texts);
    words_free(&setup->outdated_units);
}

const struct policy_replica *policy_replica(struct setup *setup)
{
    const struct policy_replica *found = NULL;
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        const struct policy_replica *replica = &setup->policy.replicas[i];
        if (policy_replica_is_set(replica) && !policy_replica_is_bucket(replica) &&
            (!found ||
             (setup->replica && !strcmp(replica_address(setup, replica), setup->replica))))
            found = replica;
    }
    return found;
}

const char *replica_address(struct setup *setup, const struct policy_replica *replica)
{
    AUTO_FREE char *address =
        replica && *replica->to ? policy_replica_address(replica, setup->name) : NULL;
    return setup_text(setup, "%s", address ?: "");
}

const char *replica_section(struct setup *setup, const char *name)
{
    return setup_text(setup, "replication%s%s", *name ? " " : "", name);
}
