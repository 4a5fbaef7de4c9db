/* SPDX-License-Identifier: BSD-3-Clause */
/* The plugin as nbdkit sees it: parameters, life cycle and what it can do. */
#include "common/thread_model.h"
#include "common/units.h"
#include "common/writeback.h"
#include "crypto/cipher.h"
#include "crypto/secret.h"
#include "nbdkit/access.h"
#include "nbdkit/exports.h"
#include "nbdkit/handshakes.h"
#include "nbdkit/requests.h"
#include "nbdkit/stopping.h"
#include "nbdkit/volumes.h"
#include "volume/location.h"
#include "volume/unlock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
#define CACHE_BYTES_MIN ((uint64_t)1 << 20)
#define REQUEST_MAX ((uint32_t)64 << 20) /* nbdkit's own limit */

static struct volumes_settings settings = {.options.cache_bytes = VOLUME_CACHE_DEFAULT};
static const char *key_file;
static int ready_fd = -1;

static void plugin_load(void)
{
    secret_forbid_dumps();
    writeback_withhold_capability(); /* from key-command */
}

static int refuse(const char *key, const char *value, const char *fault)
{
    nbdkit_error("%s=%s: %s", key, value, fault);
    return -1;
}

static int set_path(const char *key, const char *value, char **path)
{
    if (settings.file || settings.directory)
        return refuse(key, value, "give one file= or one dir=, which serves several volumes");
    *path = absolute_path(value);
    return *path ? 0 : refuse(key, value, "cannot work out its full path");
}

static int set_choice(const char *key, const char *value, const char *no, const char *yes,
                      bool *choice)
{
    *choice = strcmp(value, yes) == 0;
    if (*choice || strcmp(value, no) == 0)
        return 0;
    nbdkit_error("%s=%s: it must be %s or %s", key, value, no, yes);
    return -1;
}

static int set_flag(const char *value, bool *flag)
{
    int truth = nbdkit_parse_bool(value);
    *flag = truth == 1;
    return truth < 0 ? -1 : 0;
}

static int set_cache_size(const char *key, const char *value)
{
    const char *fault = parse_size(value, &settings.options.cache_bytes);
    if (!fault && settings.options.cache_bytes < CACHE_BYTES_MIN)
        fault = "it must be at least 1M";
    return fault ? refuse(key, value, fault) : 0;
}

static int set_engine(const char *key, const char *value)
{
    bool syscalls;
    int result = set_choice(key, value, "io_uring", "syscalls", &syscalls);
    settings.options.file.engine = syscalls ? IO_ENGINE_SYSCALLS : IO_ENGINE_URING;
    return result;
}

static int set_ready_fd(const char *key, const char *value)
{
    if (nbdkit_parse_int(key, value, &ready_fd) != 0)
        return -1;
    if (ready_fd <= STDERR_FILENO || fcntl(ready_fd, F_SETFD, FD_CLOEXEC) != 0)
        return refuse(key, value, "it must be an open descriptor above 2");
    return 0;
}

static int set_text(const char *value, const char **text)
{
    *text = nbdkit_strdup_intern(value);
    return *text ? 0 : -1;
}

static int plugin_config(const char *key, const char *value)
{
    if (strcmp(key, "file") == 0)
        return set_path(key, value, &settings.file);
    if (strcmp(key, "dir") == 0)
        return set_path(key, value, &settings.directory);
    if (strcmp(key, "key-file") == 0)
        return set_text(value, &key_file);
    if (strcmp(key, "key-command") == 0)
        return set_text(value, &settings.key_command);
    if (strcmp(key, "no-key") == 0)
        return set_flag(value, &settings.no_key);
    if (strcmp(key, "cache") == 0)
        return set_choice(key, value, "page", "direct", &settings.options.file.direct);
    if (strcmp(key, "cache-size") == 0)
        return set_cache_size(key, value);
    if (strcmp(key, "engine") == 0)
        return set_engine(key, value);
    if (strcmp(key, "read-only") == 0)
        return set_flag(value, &settings.options.file.read_only);
    if (strcmp(key, "discard-journal") == 0)
        return set_flag(value, &settings.options.discard_journal);
    if (strcmp(key, "ready-fd") == 0)
        return set_ready_fd(key, value);
    int taken = access_config(key, value);
    if (taken == 0)
        nbdkit_error("unknown parameter %s; `nbdkit redoubt --help` lists them", key);
    return taken > 0 ? 0 : -1;
}

static void log_warning(const char *text)
{
    nbdkit_error("%s", text);
}

/* Now, because nbdkit takes standard input away once configuration is over. */
static int read_key_file(struct problem *problem)
{
    if ((key_file != NULL) + (settings.key_command != NULL) + settings.no_key > 1)
        return problem_set(problem, -EINVAL, "give only one of key-file, key-command and no-key");
    if (!key_file && !settings.key_command && !settings.no_key)
        key_file = getenv("REDOUBT_KEY_FILE");
    if (!key_file || !*key_file)
        return 0;
    if (strcmp(key_file, "-") == 0 && !nbdkit_stdio_safe())
        return problem_set(problem, -EINVAL, "standard input carries NBD, so not the key as well");
    const struct key_source source = {.file = key_file, .warn = log_warning};
    return key_source_read(&source, &settings.passphrase, problem);
}

static int plugin_config_complete(void)
{
    struct problem problem;
    json_object_seed(0);
    if (!settings.file && !settings.directory)
        problem_set(&problem, 0, "say what to serve: file=VOLUME or dir=DIRECTORY");
    else if (crypto_init() != 0)
        problem_set(&problem, 0, "libgcrypt cannot be started, or is too old");
    else if (read_key_file(&problem) == 0)
        return 0;
    nbdkit_error("%s", problem.text);
    return -1;
}

static int plugin_get_ready(void)
{
    /* A limit on file size should be ENOSPC to the client, not the end of the server. */
    (void)signal(SIGXFSZ, SIG_IGN);
    /* Each volume takes five descriptors, and each of nbdkit's threads may take a ring. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    if (volumes_find(&settings) != 0 || access_check_rules() != 0)
        return -1;
    return volumes_open(&settings);
}

static int plugin_after_fork(void)
{
    secret_forbid_dumps(); /* `nbdkit --user` has undone it */
    /* Every thread is yet to start, and every other program has been run. */
    writeback_become_flusher();
    writeback_shield_from_oom();
    writeback_drop_capability();
    if (volumes_start() != 0 || handshakes_watch() != 0 || stopping_watch() != 0) {
        handshakes_unwatch();
        volumes_stop();
        return -1;
    }
    if (ready_fd >= 0) {
        if (write(ready_fd, "\n", 1) != 1)
            nbdkit_debug("nobody is waiting on ready-fd");
        close(ready_fd);
    }
    return 0;
}

static void plugin_cleanup(void)
{
    stopping_unwatch();
    handshakes_unwatch();
    /* nbdkit would report success whatever became of the last checkpoint. */
    if (volumes_stop() != 0)
        _exit(EXIT_FAILURE);
    volumes_free();
}

static void plugin_unload(void)
{
    access_unload();
    passphrase_free(settings.passphrase);
    free(settings.file);
    free(settings.directory);
}

static void plugin_dump(void)
{
    printf("redoubt_format_version=%d\n", FORMAT_VERSION);
}

static int plugin_preconnect(int readonly)
{
    return access_preconnect(readonly) == 0 ? handshake_begin() : -1;
}

static int plugin_list_exports(int readonly, int is_tls, struct nbdkit_exports *exports)
{
    access_note_tls(is_tls);
    handshake_admit();
    return exports_list(readonly, is_tls, exports);
}

/* However long opening takes, it is not the client's doing. */
static void *plugin_open(int readonly)
{
    access_note_tls(nbdkit_is_tls() != 0);
    handshake_pause();
    void *connection = exports_open(readonly);
    if (!connection)
        handshake_resume();
    return connection;
}

/* A client that only asked about the export is still in its handshake, and may ask about more. */
static void plugin_close(void *connection)
{
    exports_close(connection);
    handshake_restart();
}

static int64_t plugin_get_size(void *connection)
{
    return (int64_t)((const struct nbd_connection *)connection)->size;
}

static const char *plugin_export_description(void *connection)
{
    return ((const struct nbd_connection *)connection)->description;
}

static int plugin_can_write(void *connection)
{
    return ((const struct nbd_connection *)connection)->client.writable;
}

static int plugin_can_fua(void *connection)
{
    (void)connection;
    return NBDKIT_FUA_NATIVE;
}

static int always(void *connection)
{
    (void)connection;
    return 1;
}

static int plugin_block_size(void *connection, uint32_t *minimum, uint32_t *preferred,
                             uint32_t *maximum)
{
    (void)connection;
    *minimum = 1;
    *preferred = BLOCK_BYTES;
    *maximum = REQUEST_MAX;
    return 0;
}

static struct nbdkit_plugin plugin = {
    .name = "redoubt",
    .longname = "Redoubt",
    .version = PACKAGE_VERSION,
    .description = "Encrypted, copy-on-write volumes whose snapshots a client cannot touch.",
    .magic_config_key = "file",
    .config_help =
        "file=VOLUME                   The volume to serve, or\n"
        "dir=DIRECTORY                 every *.rdbt in a directory.\n"
        "key-file=FILE                 The key; - is standard input. Default: $REDOUBT_KEY_FILE.\n"
        "key-command=COMMAND           A shell command that prints the key of $REDOUBT_VOLUME.\n"
        "no-key=true                   Start without a key, and wait for `redoubt key load`.\n"
        "cache=page|direct             Use the host's page cache (default), or bypass it.\n"
        "cache-size=SIZE               Memory for the metadata of all volumes (default 256M).\n"
        "engine=io_uring|syscalls      How to reach the backing store (default io_uring).\n"
        "read-only=true                Never write to the backing store, not even to recover.\n"
        "discard-journal=true          Open in spite of a damaged journal.\n"
        "ready-fd=N                    Write a line to this descriptor when "
        "ready.\n" ACCESS_CONFIG_HELP,
    .load = plugin_load,
    .config = plugin_config,
    .config_complete = plugin_config_complete,
    .thread_model = safe_thread_model,
    .dump_plugin = plugin_dump,
    .get_ready = plugin_get_ready,
    .after_fork = plugin_after_fork,
    .cleanup = plugin_cleanup,
    .unload = plugin_unload,

    .preconnect = plugin_preconnect,
    .list_exports = plugin_list_exports,
    .default_export = exports_default,
    .open = plugin_open,
    .close = plugin_close,
    .export_description = plugin_export_description,
    .get_size = plugin_get_size,
    .block_size = plugin_block_size,
    .can_write = plugin_can_write,
    .can_fua = plugin_can_fua,
    .can_multi_conn = always,
    .can_fast_zero = always,

    .pread = request_read,
    .pwrite = request_write,
    .zero = request_zero,
    .trim = request_zero,
    .flush = request_flush,
    .extents = request_extents,
};

NBDKIT_REGISTER_PLUGIN(plugin)
