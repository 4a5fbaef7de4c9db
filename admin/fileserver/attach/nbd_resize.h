/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the kernel's nbd driver a device's new size, which nbd-client cannot. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_NBD_RESIZE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_NBD_RESIZE_H

#include <stdint.h>

int nbd_device_resize(uint32_t index, uint64_t size); /* of /dev/nbdINDEX */

#endif
