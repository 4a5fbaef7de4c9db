/* SPDX-License-Identifier: BSD-3-Clause */
/* Ceph's libraries, loaded on first use: they are large, and most hosts never need them. */
#ifndef REDOUBT_IO_CEPH_RBD_LIBRARY_H
#define REDOUBT_IO_CEPH_RBD_LIBRARY_H

#include <rbd/librbd.h>

#define CEPH_FUNCTIONS(EACH)                                                                       \
    EACH(rados_blocklist_add)                                                                      \
    EACH(rados_cluster_fsid)                                                                       \
    EACH(rados_conf_parse_env)                                                                     \
    EACH(rados_conf_read_file)                                                                     \
    EACH(rados_conf_set)                                                                           \
    EACH(rados_connect)                                                                            \
    EACH(rados_create)                                                                             \
    EACH(rados_ioctx_create)                                                                       \
    EACH(rados_ioctx_destroy)                                                                      \
    EACH(rados_ioctx_set_namespace)                                                                \
    EACH(rados_shutdown)                                                                           \
    EACH(rados_wait_for_latest_osdmap)                                                             \
    EACH(rbd_aio_create_completion)                                                                \
    EACH(rbd_aio_discard)                                                                          \
    EACH(rbd_aio_get_return_value)                                                                 \
    EACH(rbd_aio_readv)                                                                            \
    EACH(rbd_aio_release)                                                                          \
    EACH(rbd_aio_wait_for_complete)                                                                \
    EACH(rbd_aio_writev)                                                                           \
    EACH(rbd_close)                                                                                \
    EACH(rbd_config_image_list)                                                                    \
    EACH(rbd_config_image_list_cleanup)                                                            \
    EACH(rbd_create)                                                                               \
    EACH(rbd_get_features)                                                                         \
    EACH(rbd_get_id)                                                                               \
    EACH(rbd_get_size)                                                                             \
    EACH(rbd_list_lockers)                                                                         \
    EACH(rbd_lock_acquire)                                                                         \
    EACH(rbd_lock_break)                                                                           \
    EACH(rbd_lock_get_owners)                                                                      \
    EACH(rbd_lock_get_owners_cleanup)                                                              \
    EACH(rbd_metadata_get)                                                                         \
    EACH(rbd_metadata_set)                                                                         \
    EACH(rbd_open)                                                                                 \
    EACH(rbd_open_read_only)                                                                       \
    EACH(rbd_remove)                                                                               \
    EACH(rbd_resize2)                                                                              \
    EACH(rbd_update_features)                                                                      \
    EACH(rbd_watchers_list)                                                                        \
    EACH(rbd_watchers_list_cleanup)

struct ceph_library {
#define CEPH_POINTER(name) __typeof__(name) *(name);
    CEPH_FUNCTIONS(CEPH_POINTER)
#undef CEPH_POINTER
};

/* Usable once ceph_load has succeeded. */
extern struct ceph_library ceph;

/* -ELIBACC if librbd is not installed, or is too old. */
int ceph_load(void);

#endif
