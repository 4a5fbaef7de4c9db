/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/local_volumes.h"

#include "admin/fileserver/attach/attachment.h"
#include "common/files.h"
#include "common/members.h"
#include "common/settings.h"
#include "common/words.h"
#include "control/client.h"
#include "volume/describe.h"

#include <glib.h>
#include <glob.h>
#include <mntent.h>
#include <string.h>
#include <unistd.h>

#define CONF_PATH "/etc/redoubt/%s.conf"
#define VOLUME_PATH "/var/lib/redoubt/%s.rdbt"

/* As the units read it: the last line counts. `fallback` has %s for the name. To be freed. */
static char *unit_variable(const char *name, const char *variable, const char *fallback)
{
    AUTO_FREE char *path = text_format(CONF_PATH, name);
    AUTO_FREE char *text = read_fact("%s", path);
    struct lines lines = {.rest = text};
    char *value = text_format(fallback, name);
    for (char *line; (line = lines_next(&lines));) {
        char *equals = strchr(line, '=');
        if (equals)
            *equals = '\0';
        if (equals && strcmp(line_trim(line), variable) == 0)
            text_set(&value, "%s", settings_unwrap(equals + 1, false));
    }
    return value;
}

static void add_names(struct words *names, const char *path_format)
{
    AUTO_FREE char *pattern = text_format(path_format, "*");
    glob_t found = {0};
    (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        *strrchr(found.gl_pathv[i], '.') = '\0';
        (void)words_place(names, strrchr(found.gl_pathv[i], '/') + 1);
    }
    globfree(&found);
}

static json_t *describe_local(const char *name)
{
    AUTO_FREE char *path = unit_variable(name, "VOLUME", VOLUME_PATH);
    AUTO_FREE char *mountpoint = unit_variable(name, "MOUNTPOINT", "/srv/%s");
    AUTO_FREE char *uri = unit_variable(name, "URI", "");
    AUTO_FREE char *iscsi = unit_variable(name, "ISCSI_OPTIONS", "");
    const bool elsewhere = *uri && !strstr(uri, "+unix:") && access(path, F_OK) != 0;
    return json_pack("{s:o, s:o, s:b, s:o, s:b}", "name", describe_text(name), "path",
                     elsewhere ? json_null() : describe_text(path), "served",
                     !elsewhere && control_is_served(path), "mountpoint", describe_text(mountpoint),
                     "iscsi", *iscsi != '\0');
}

json_t *local_volumes_list(void)
{
    struct words names = {0};
    json_t *volumes = json_array();
    add_names(&names, CONF_PATH);
    add_names(&names, VOLUME_PATH);
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(volumes, describe_local(names.list[i]));
    words_free(&names);
    return volumes;
}

static json_t *unit_for(const json_t *volumes, const char *mountpoint)
{
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        g_autofree char *own = g_canonicalize_filename(member_text(volume, "mountpoint"), "/");
        if (strcmp(own, mountpoint) == 0)
            return json_sprintf("redoubt-attach@%s", member_text(volume, "name"));
    }
    return json_null();
}

json_t *local_attachments_list(void)
{
    json_t *volumes = local_volumes_list(), *attachments = json_array();
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        struct attachment attachment;
        if (attachment_peek(mount->mnt_dir, &attachment)) {
            const struct export_identity identity = attachment_identity(&attachment);
            if (strcmp(identity.kind, "volume") == 0)
                json_array_append_new(attachments, json_pack("{s:o, s:s, s:o}", "mountpoint",
                                                             describe_text(mount->mnt_dir), "id",
                                                             identity.volume, "unit",
                                                             unit_for(volumes, mount->mnt_dir)));
        }
        attachment_close(&attachment);
    }
    if (mounts)
        endmntent(mounts);
    json_decref(volumes);
    return attachments;
}

char *local_attach_unit(const char *volume_id)
{
    json_t *attachments = local_attachments_list();
    char *unit = NULL;
    for (size_t i = 0; !unit && i < json_array_size(attachments); i++) {
        const json_t *attachment = json_array_get(attachments, i);
        if (strcmp(member_text(attachment, "id"), volume_id) == 0 &&
            *member_text(attachment, "unit"))
            unit = text_copy(member_text(attachment, "unit"));
    }
    json_decref(attachments);
    return unit;
}
