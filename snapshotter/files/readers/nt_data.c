/* SPDX-License-Identifier: BSD-3-Clause */
/* The streams of a file, their contents and their holes. */
#include <errno.h>
#include <limits.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/nt.h"

struct nt_stream {
    char *name;
    uint64_t size;
};

static int open_stream(struct nt_tree *nt, const char *name)
{
    ntfschar *wide = NULL;
    int length = name ? ntfs_mbstoucs(name, &wide) : 0, error = 0;

    if (name && (length <= 0 || length > NTFS_MAX_NAME_LEN)) {
        error = -ENOENT;
    } else {
        nt->file.data = ntfs_attr_open(nt->file.inode, AT_DATA, name ? wide : AT_UNNAMED, length);
        if (!nt->file.data)
            error = name && errno == ENOENT && !nt->disk_error ? -ENOENT : nt_failure(nt);
    }
    free(wide);
    return error;
}

int nt_select_stream(struct nt_tree *nt, const char *name)
{
    struct nt_file *file = &nt->file;
    int error;

    if (file->data && g_strcmp0(file->stream, name) != 0)
        ntfs_attr_close(g_steal_pointer(&file->data));
    if (!file->data) {
        g_free(file->stream);
        file->stream = g_strdup(name);
        file->runs = 0;
        if ((error = open_stream(nt, name)))
            return error;
    }
    return file->data->data_size < 0 || file->data->initialized_size < 0 ? -EUCLEAN : 0;
}

/* Selects what `ref` reads as: the target in `link`, or else the file's `data`. */
static int select_contents(struct nt_tree *nt, struct file_ref ref, const char **link)
{
    int error = nt_select(nt, ref.id);

    *link = ref.stream ? NULL : nt->file.link;
    if (error || *link)
        return error;
    if (!ref.stream && nt_is_folder(&nt->file))
        return -EISDIR;
    if (nt->file.inode->flags & FILE_ATTR_ENCRYPTED || (!ref.stream && nt->file.is_stub))
        return -ENOTSUP;
    if ((error = nt_select_stream(nt, ref.stream)))
        return error;
    return nt->file.data->data_flags & ATTR_IS_ENCRYPTED ? -ENOTSUP : 0;
}

ssize_t nt_read(struct file_tree *tree, struct file_ref ref, void *buffer, size_t length,
                uint64_t offset)
{
    struct nt_tree *nt = nt_of(tree);
    const char *link;
    int error = select_contents(nt, ref, &link);

    if (error)
        return error;
    length = min_u64(min_u64(length, SSIZE_MAX),
                     excess(link ? strlen(link) : (uint64_t)nt->file.data->data_size, offset));
    if (!length)
        return 0;
    if (link)
        memcpy(buffer, link + offset, length);
    else if (ntfs_attr_pread(nt->file.data, (s64)offset, (s64)length, buffer) != (s64)length ||
             nt->disk_error)
        return nt_failure(nt);
    return (ssize_t)length;
}

static int map_runs(struct nt_tree *nt)
{
    struct nt_file *file = &nt->file;
    size_t runs = 0;
    VCN next = 0;

    if (file->runs)
        return 0;
    if (ntfs_attr_map_whole_runlist(file->data) || !file->data->rl)
        return nt_failure(nt);
    for (const runlist_element *run = file->data->rl; run->length; run++, runs++) {
        if (run->vcn != next || run->lcn < LCN_HOLE || run->length < 0 ||
            run->length > (INT64_MAX >> nt->volume->cluster_size_bits) - next)
            return -EUCLEAN;
        next += run->length;
    }
    if (next << nt->volume->cluster_size_bits < file->data->data_size)
        return -EUCLEAN;
    file->runs = runs;
    return 0;
}

/* The last run that starts by `cluster`. */
static const runlist_element *run_at(const struct nt_file *file, uint64_t cluster)
{
    size_t low = 0, high = file->runs;

    while (high - low > 1) {
        size_t middle = (low + high) / 2;

        if ((uint64_t)file->data->rl[middle].vcn <= cluster)
            low = middle;
        else
            high = middle;
    }
    return &file->data->rl[low];
}

/* A compressed unit is all data if it has any cluster, though its saved space looks like a hole. */
static struct byte_range stretch_from(const struct nt_tree *nt, uint64_t offset)
{
    const ntfs_attr *data = nt->file.data;
    uint64_t cluster = nt->volume->cluster_size, unit = cluster, start = 0, end = 0;

    if (data->data_flags & ATTR_COMPRESSION_MASK)
        unit = max_u64(cluster, data->compression_block_size);
    for (const runlist_element *run = run_at(&nt->file, offset / unit * unit / cluster);
         run->length; run++) {
        uint64_t from = (uint64_t)run->vcn * cluster / unit * unit;

        if (end && from > end)
            break;
        if (run->lcn == LCN_HOLE)
            continue;
        if (!end)
            start = max_u64(from, offset);
        end = divide_up((uint64_t)(run->vcn + run->length) * cluster, unit) * unit;
    }
    return (struct byte_range){start, excess(end, start)};
}

int nt_next_data(struct file_tree *tree, struct file_ref ref, uint64_t offset,
                 struct byte_range *found)
{
    struct nt_tree *nt = nt_of(tree);
    const char *link;
    int error = select_contents(nt, ref, &link);
    const ntfs_attr *data = nt->file.data;
    uint64_t end;

    if (error)
        return error;
    /* What lies beyond the initialised size reads as zeros. */
    end = link ? strlen(link) : min_u64(data->data_size, data->initialized_size);
    *found = (struct byte_range){offset, excess(end, offset)};
    if (link || !found->length || !NAttrNonResident(data))
        return 0;
    if ((error = map_runs(nt)))
        return error;
    *found = stretch_from(nt, offset);
    found->offset = max_u64(found->offset, offset);
    found->length = min_u64(found->length, excess(end, found->offset));
    return 0;
}

static int add_stream(void *streams, const ATTR_RECORD *attribute)
{
    size_t name_at = le16_to_cpu(attribute->name_offset);
    struct nt_stream stream;

    /* A long list of runs continues in further attributes of the same name. */
    if (!attribute->name_length || (attribute->non_resident && attribute->lowest_vcn))
        return 0;
    if (name_at + attribute->name_length * sizeof(ntfschar) > le32_to_cpu(attribute->length))
        return -EUCLEAN;
    stream.size = attribute->non_resident ? (uint64_t)sle64_to_cpu(attribute->data_size)
                                          : le32_to_cpu(attribute->value_length);
    if (stream.size > INT64_MAX ||
        !(stream.name = nt_decode((const uint8_t *)attribute + name_at, attribute->name_length)))
        return -EUCLEAN;
    g_array_append_val((GArray *)streams, stream);
    return 0;
}

int nt_streams(struct file_tree *tree, struct file_ref ref, stream_visitor *visit, void *context)
{
    g_autoptr(GArray) streams = g_array_new(false, false, sizeof(struct nt_stream));
    int result = nt_select(nt_of(tree), ref.id);

    if (!result)
        result = nt_each_attribute(nt_of(tree), AT_DATA, add_stream, streams);
    for (guint i = 0; i < streams->len; i++) {
        struct nt_stream *stream = &g_array_index(streams, struct nt_stream, i);

        if (!result)
            result = visit(context, stream->name, stream->size);
        free(stream->name);
    }
    return result;
}
