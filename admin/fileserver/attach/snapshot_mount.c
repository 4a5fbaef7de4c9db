/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/snapshot_mount.h"

#include "admin/fileserver/attach/attachment.h"

#include <dirent.h>
#include <unistd.h>

#define PATIENCE_MS 20000 /* short: one that gave up is simply mounted again */

int snapshot_mount(const char *uri, const char *export_name, const char *mountpoint,
                   struct problem *problem)
{
    const struct attach_plan plan = {
        .bridge = {
            .uri = uri, .export_name = export_name, .patience_ms = PATIENCE_MS, .light = true}};
    struct attachment attachment;
    const int error = attachment_create(&plan, mountpoint, &attachment, problem);
    attachment_close(&attachment);
    return error;
}

bool snapshot_mount_works(const char *mountpoint)
{
    struct attachment attachment;
    bool works = attachment_open(mountpoint, &attachment, NULL) == 0 &&
                 attachment_is_mounted(&attachment) && !bridge_status(&attachment.state).gave_up;
    attachment_close(&attachment);
    return works;
}

void snapshot_unmount(const char *mountpoint)
{
    struct attachment attachment;
    if (attachment_open(mountpoint, &attachment, NULL) == 0) {
        (void)attachment_unmount(&attachment, true, NULL);
        (void)attachment_remove(&attachment, true, NULL, NULL);
    }
    attachment_close(&attachment);
    (void)rmdir(mountpoint);
}

void snapshot_unmount_all(const char *directory)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        AUTO_FREE char *mountpoint = text_format("%s/%s", directory, entry->d_name);
        if (entry->d_name[0] == '@')
            snapshot_unmount(mountpoint);
    }
    closedir(entries);
}
