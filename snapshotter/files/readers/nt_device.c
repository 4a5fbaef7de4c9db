/* SPDX-License-Identifier: BSD-3-Clause */
/* A disk as a read-only device for libntfs-3g. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

#include <ntfs-3g/bootsect.h>
#include <ntfs-3g/logging.h>

enum {
    MIRRORED_RECORDS = 4,
    MAX_RECORD_BYTES = 65536,
};

/*
 * The library refuses a volume whose first records differ from their mirror, as they do in a
 * snapshot between Windows's two writes. So it is shown the records themselves in both places.
 */
static uint64_t unmirrored(const struct nt_tree *nt, uint64_t offset)
{
    uint64_t within = offset - nt->mirror.offset;

    return !nt->volume && within < nt->mirror.length ? nt->mft_offset + within : offset;
}

static s64 device_pread(struct ntfs_device *device, void *buffer, s64 count, s64 offset)
{
    struct nt_tree *nt = device->d_private;
    int error = nt->disk->read(nt->disk, buffer, (size_t)count, unmirrored(nt, (uint64_t)offset));

    if (!error)
        return count;
    if (error != -EUCLEAN)
        nt->disk_error = error;
    /* Not the disk's own error: the library would retry EINTR for ever. */
    errno = EIO;
    return -1;
}

/* The library only seeks to see whether the volume fits. */
static s64 device_seek(struct ntfs_device *device, s64 offset, int whence)
{
    const struct nt_tree *nt = device->d_private;

    if (whence == SEEK_SET && (uint64_t)offset <= nt->disk->size)
        return offset;
    errno = EINVAL;
    return -1;
}

static s64 device_pwrite(struct ntfs_device *device, const void *buffer, s64 count, s64 offset)
{
    (void)device, (void)buffer, (void)count, (void)offset;
    errno = EROFS;
    return -1;
}

static int device_open(struct ntfs_device *device, int flags)
{
    (void)flags;
    NDevSetReadOnly(device);
    return 0;
}

static int device_do_nothing(struct ntfs_device *device)
{
    (void)device;
    return 0;
}

static int device_ioctl(struct ntfs_device *device, unsigned long request, void *argument)
{
    (void)device, (void)request, (void)argument;
    errno = EOPNOTSUPP;
    return -1;
}

static struct ntfs_device_operations operations = {
    .open = device_open,
    .close = device_do_nothing,
    .seek = device_seek,
    .pread = device_pread,
    .pwrite = device_pwrite,
    .sync = device_do_nothing,
    .ioctl = device_ioctl,
};

int nt_failure(struct nt_tree *nt)
{
    int error = nt->disk_error;

    nt->disk_error = 0;
    if (error)
        return error;
    return errno == EOPNOTSUPP ? -ENOTSUP : -EUCLEAN;
}

/* Sizes in the boot sector count `unit`s or, if negative, are powers of two. */
static uint64_t decode_size(int code, uint64_t unit)
{
    if (code >= 0)
        return (uint64_t)code * unit;
    return code > -32 ? (uint64_t)1 << -code : 0;
}

static int read_boot_sector(struct nt_tree *nt)
{
    NTFS_BOOT_SECTOR boot;
    int error = nt->disk->read(nt->disk, &boot, sizeof boot, 0);
    uint64_t sectors, cluster, record, index;

    if (error)
        return error;
    if (!ntfs_boot_sector_is_ntfs(&boot))
        return -EUCLEAN;
    sectors = boot.bpb.sectors_per_cluster;
    if (sectors > 128)
        sectors = decode_size((int)sectors - 256, 1);
    cluster = sectors * le16_to_cpu(boot.bpb.bytes_per_sector);
    record = decode_size(boot.clusters_per_mft_record, cluster);
    index = decode_size(boot.clusters_per_index_record, cluster);
    if (record < NTFS_BLOCK_SIZE || record > MAX_RECORD_BYTES || index > MAX_RECORD_BYTES)
        return -EUCLEAN;
    nt->serial = le64_to_cpu(boot.volume_serial_number);
    nt->mft_offset = (uint64_t)sle64_to_cpu(boot.mft_lcn) * cluster;
    nt->mirror = (struct byte_range){(uint64_t)sle64_to_cpu(boot.mftmirr_lcn) * cluster,
                                     max_u64(cluster, MIRRORED_RECORDS * record)};
    return 0;
}

/* Read-only, the library minds neither hibernation nor what is left in $LogFile. */
int nt_mount(struct nt_tree *nt)
{
    struct ntfs_device *device;
    int error;

    ntfs_log_set_handler(ntfs_log_handler_null);
    if ((error = read_boot_sector(nt)))
        return error;
    device = ntfs_device_alloc("disk", 0, &operations, nt);
    if (!device)
        return -ENOMEM;
    nt->volume = ntfs_device_mount(device, NTFS_MNT_RDONLY | NTFS_MNT_FORENSIC);
    if (!nt->volume) {
        error = nt_failure(nt);
        ntfs_device_free(device);
        return error;
    }
    return nt->disk_error;
}
