/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/ceph/rbd_link.h"

#include "io/ceph/rbd.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE_SECONDS "30"
#define SETTINGS_MAX 512 /* librbd has about 80 */

struct image_name {
    char text[RBD_NAME_BYTES];
    const char *pool, *space, *image;
};

static int split_name(const char *name, struct image_name *parts)
{
    if (snprintf(parts->text, sizeof parts->text, "%s", name) >= (int)sizeof parts->text)
        return -EILSEQ;
    char *first = strchr(parts->text, '/'), *last = strrchr(parts->text, '/');
    if (!first || first == parts->text || !last[1] || last == first + 1 || strchr(last, '@'))
        return -EILSEQ;
    *first = *last = '\0';
    parts->pool = parts->text;
    parts->space = first == last ? "" : first + 1;
    parts->image = last + 1;
    return strchr(parts->space, '/') ? -EILSEQ : 0;
}

static int configure(rados_t cluster, struct rbd_link_options options)
{
    /* Defaults, which the configuration may change. */
    (void)ceph.rados_conf_set(cluster, "client_mount_timeout", PATIENCE_SECONDS);
    (void)ceph.rados_conf_set(cluster, "rbd_io_scheduler", "none"); /* it holds writes back */
    if (ceph.rados_conf_read_file(cluster, NULL) < 0 ||
        ceph.rados_conf_parse_env(cluster, NULL) < 0)
        return -EDESTADDRREQ;

    /* A write that timed out could still land, after its place has been given to another. */
    (void)ceph.rados_conf_set(cluster, "rados_osd_op_timeout",
                              options.for_data ? "0" : PATIENCE_SECONDS);
    /*
     * librbd's cache reports a failed write only to a flush that finds others still in flight, so a
     * fenced server would acknowledge what never arrived. The persistent cache, a plugin, keeps
     * flushed writes where no standby finds them.
     */
    (void)ceph.rados_conf_set(cluster, "rbd_cache", "false");
    (void)ceph.rados_conf_set(cluster, "rbd_plugins", "");
    /* Else a write that librbd refuses, as it does once fenced, never completes. */
    (void)ceph.rados_conf_set(cluster, "rbd_disable_zero_copy_writes", "true");
    (void)ceph.rados_conf_set(cluster, "rbd_blocklist_on_break_lock", "true");
    /* With any other value, librbd 16 fails to break a lock. */
    (void)ceph.rados_conf_set(cluster, "rbd_blocklist_expire_seconds", "0");
    return 0;
}

static int join_pool(struct rbd_link *link, const char *name, struct image_name *parts,
                     struct rbd_link_options options)
{
    *link = (struct rbd_link){0};
    const char *user = getenv("REDOUBT_CEPH_USER");
    int error = split_name(name, parts);
    if (!error)
        error = ceph_load();
    if (!error)
        error = ceph.rados_create(&link->cluster, user && *user ? user : NULL);
    if (!error)
        error = configure(link->cluster, options);
    if (error)
        return error;
    error = ceph.rados_connect(link->cluster);
    /* The first is a missing keyring, and must not pass for a missing image. */
    if (error == -ENOENT || error == -EPERM)
        return -EACCES;
    if (error)
        return error == -EINVAL ? -EDESTADDRREQ : error;
    error = ceph.rados_ioctx_create(link->cluster, parts->pool, &link->pool);
    if (error)
        return error == -ENOENT ? -ENXIO : error;
    ceph.rados_ioctx_set_namespace(link->pool, parts->space);
    return 0;
}

static int open_image(struct rbd_link *link, const char *name, struct rbd_link_options options)
{
    int order = 0;
    int error = options.create ? ceph.rbd_create(link->pool, name, 0, &order) : -EEXIST;
    const bool created = error == 0;
    if (error && error != -EEXIST)
        return error == -ENOENT ? -ENXIO : error;

    rbd_image_t image;
    error = (options.writable ? ceph.rbd_open : ceph.rbd_open_read_only)(link->pool, name, &image,
                                                                         NULL);
    if (error)
        return error == -ENOSYS ? -ENOPKG : error;
    link->image = image;
    link->writable = options.writable;
    uint64_t features;
    error = ceph.rbd_get_features(image, &features);
    if (error || features & RBD_FEATURE_EXCLUSIVE_LOCK)
        return error;
    return created ? ceph.rbd_update_features(image, RBD_FEATURE_EXCLUSIVE_LOCK, true) : -ENOLCK;
}

static bool enables_cache(const rbd_config_option_t *setting)
{
    if (strcmp(setting->name, "rbd_cache") == 0)
        return strcmp(setting->value, "false") != 0 && strcmp(setting->value, "0") != 0;
    return strcmp(setting->name, "rbd_plugins") == 0 && strstr(setting->value, "pwl_cache");
}

/* What is set on a pool or an image outranks our configuration. */
static int refuse_cache(rbd_image_t image)
{
    int count = SETTINGS_MAX;
    rbd_config_option_t settings[SETTINGS_MAX];
    int error = ceph.rbd_config_image_list(image, settings, &count);
    if (error < 0)
        return error;
    bool cached = false;
    for (int i = 0; i < count; i++)
        cached = cached || enables_cache(&settings[i]);
    ceph.rbd_config_image_list_cleanup(settings, count);
    return cached ? -EOPNOTSUPP : 0;
}

int rbd_link_open(struct rbd_link *link, const char *name, struct rbd_link_options options)
{
    struct image_name parts;
    int error = join_pool(link, name, &parts, options);
    if (!error)
        error = open_image(link, parts.image, options);
    if (!error && options.for_data && options.writable)
        error = refuse_cache(link->image);
    if (error)
        rbd_link_close(link);
    return error == -EPERM ? -EACCES : error;
}

void rbd_link_close(struct rbd_link *link)
{
    if (link->image)
        (void)ceph.rbd_close(link->image);
    if (link->pool)
        ceph.rados_ioctx_destroy(link->pool);
    if (link->cluster)
        ceph.rados_shutdown(link->cluster);
    *link = (struct rbd_link){0};
}

int io_rbd_remove(const char *name)
{
    struct rbd_link link;
    struct image_name parts;
    int error = join_pool(&link, name, &parts, (struct rbd_link_options){0});
    if (!error)
        error = ceph.rbd_remove(link.pool, parts.image);
    rbd_link_close(&link);
    return error;
}
