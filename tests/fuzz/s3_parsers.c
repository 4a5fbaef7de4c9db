/* SPDX-License-Identifier: BSD-3-Clause */
/* All that comes from an S3 server or a credentials file. The first byte says which it is. */
#include "admin/remote/s3/bucket_keys.h"
#include "admin/remote/s3/s3_account.h"
#include "admin/remote/s3/s3_xml.h"
#include "crypto/secret.h"
#include "tests/fuzz/edited.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STREAM_HEADER_HASH_AT 1536

static void require_printable(const char *text)
{
    for (; *text; text++)
        tap_require(!g_ascii_iscntrl(*text));
}

static void try_page(const uint8_t *data, size_t size)
{
    struct s3_page page = {0};
    const bool is_page = s3_page_parse(data, size, &page);
    for (unsigned i = 0; is_page && i < page.versions->len; i++) {
        const struct s3_version *version = page.versions->pdata[i];
        tap_require(version->key && version->id);
        (void)pack_id_of(version->key);
        (void)root_key_is_valid(version->key);
    }
    s3_page_clear(&page);
}

static void try_fault(const uint8_t *data, size_t size)
{
    struct s3_fault fault;
    s3_fault_parse(data, size, &fault);
    require_printable(fault.code);
    require_printable(fault.message);
    require_printable(fault.region);
}

static void try_index(const uint8_t *data, size_t size)
{
    g_autoptr(GArray) items = pack_index_parse(data, size);
    uint64_t end = 0;
    for (unsigned i = 0; items && i < items->len; i++) {
        const struct pack_item *item = &g_array_index(items, struct pack_item, i);
        tap_require(item->offset >= end);
        end = (uint64_t)item->offset + item->length;
        tap_require(end <= PACK_BYTES_MAX && i < PACK_ITEMS_MAX);
    }
}

/* The header's hash is redone, as an intruder would, so that edits reach the logic. */
static void try_root(const uint8_t *data, size_t size)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new_take(g_memdup2(data, size), size);
    g_autoptr(GHashTable) shares = shares_new();
    struct bucket_root root;
    struct stream_header header;
    uint8_t keys_hash[HASH_BYTES];
    (void)root_is_whole(bytes);
    if (!root_decode(bytes, &root))
        return;
    shares_add_stored(shares, root.shares, root.share_count, true);
    if (root.header_bytes >= STREAM_HEADER_HASH_AT + HASH_BYTES)
        hash_labelled("redoubt stream header", root.header, STREAM_HEADER_HASH_AT,
                      (uint8_t *)root.header + STREAM_HEADER_HASH_AT);
    if (!header_examine(&root, &header, keys_hash))
        return;
    require_printable(header.snapshot.name);
    tap_require(root_key_is_valid(root_name(&header.snapshot).key));
}

/* Loading an account asks no host. What it holds goes into the headers of requests. */
static void try_credentials(const uint8_t *data, size_t size)
{
    const int fd = memfd_create("credentials", MFD_CLOEXEC);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct s3_account *account;
    struct problem problem;
    tap_require(fd >= 0 && fchmod(fd, 0600) == 0 && write(fd, data, size) == (ssize_t)size);
    if (s3_account_load("s3://backups/office", path, false, &account, &problem) == 0) {
        require_printable(account->key_id);
        require_printable(account->token);
        require_printable(account->region);
        require_printable(account->endpoint);
        tap_require(account->is_loopback ||
                    g_ascii_strncasecmp(account->endpoint, "https://", 8) == 0);
        secret_free(account);
    }
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const tries[])(const uint8_t *, size_t) = {try_page, try_fault, try_index,
                                                             try_root, try_credentials};
    (void)rig_keyring(); /* which sets libgcrypt up */
    if (size > 1)
        tries[data[0] % G_N_ELEMENTS(tries)](data + 1, size - 1);
    return 0;
}
