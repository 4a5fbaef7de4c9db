/* SPDX-License-Identifier: BSD-3-Clause */
/* Other machines than this one: in FIPS mode, without AES hardware, and short of memory. */
#include "crypto/cipher.h"
#include "crypto/free_memory.h"
#include "crypto/keyslots.h"
#include "crypto/seal.h"
#include "crypto/secret.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <gcrypt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MLOCK_IS_IGNORED true
#else
#define MLOCK_IS_IGNORED false
#endif

__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

/* libgcrypt settles its mode once in a process, so each machine is a child. */
static void in_child(bool (*holds)(void), const char *description)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
        _exit(holds() ? 0 : 1);
    int status = -1;
    tap_require(child > 0 && waitpid(child, &status, 0) == child);
    tap_is(status, 0, "%s", description);
}

/* A volume's key in a slot of the given cost. For children, which free nothing. */
struct locked {
    struct keyring *keyring;
    struct passphrase *passphrase;
    struct keyslots slots;
    uint64_t memory_needed;
};

static bool lock(struct locked *locked, uint64_t memory_bytes)
{
    struct kdf_cost cost = {(uint32_t)(memory_bytes >> 10), 1, 1};
    *locked = (struct locked){0};
    return keyring_generate(&locked->keyring) == 0 &&
           passphrase_from_bytes("short", 5, &locked->passphrase) == 0 &&
           keyslots_add(&locked->slots, locked->keyring, locked->passphrase, &cost) == 0;
}

static int unlock(struct locked *locked)
{
    return keyslots_unlock(&locked->slots, keyring_volume_id(locked->keyring), locked->passphrase,
                           &locked->keyring, &locked->memory_needed);
}

static int seal_and_open(const struct keyring *keyring, const struct cipher *cipher)
{
    uint8_t plain[64] = {1}, sealed[sizeof plain];
    struct seal seal = {.cipher = cipher->id, .length = sizeof plain};
    struct sealer *sealer;
    int error = sealer_new(keyring, &sealer);
    if (!error)
        error = sealer_seal(sealer, &seal, 0, plain, sealed);
    return error ? error : sealer_open(sealer, &seal, 0, sealed, plain);
}

static bool works_in_fips_mode(void)
{
    struct locked locked;
    const struct cipher *gcm = cipher_by_name("aes-256-gcm");
    bool right = lock(&locked, MIB) && unlock(&locked) == 0 && crypto_fips_mode() &&
                 cipher_available(cipher_default()) && cipher_fips_approved(cipher_default()) &&
                 (cipher_default() == gcm) == cipher_available(gcm) &&
                 !cipher_available(cipher_by_name("chacha20-poly1305")) &&
                 hash_checksum("123456789", 9) == 0xcbf43926;
    for (size_t i = 0; right && i < cipher_count(); i++)
        right = seal_and_open(locked.keyring, cipher_at(i)) ==
                (cipher_available(cipher_at(i)) ? 0 : -ENOTSUP);
    return right;
}

/* The library may read the variable as early as when it is loaded. */
static bool starts_in_fips_mode(void)
{
    setenv("LIBGCRYPT_FORCE_FIPS_MODE", "1", 1);
    execl("/proc/self/exe", "machines", "fips", NULL);
    return false;
}

static bool works_without_aes_hardware(void)
{
    gcry_control(GCRYCTL_DISABLE_HWF, "all", NULL);
    return crypto_init() == 0 && cipher_default() == cipher_by_name("chacha20-poly1305") &&
           !cipher_accelerated(cipher_by_name("aes-256-ocb"));
}

static bool limit_address_space(uint64_t spare_bytes)
{
    char pages[32];
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm)
        return false;
    const bool known = fgets(pages, sizeof pages, statm) != NULL;
    fclose(statm);
    if (!known)
        return false;
    rlim_t limit = strtoull(pages, NULL, 10) * (uint64_t)getpagesize() + spare_bytes;
    return setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0;
}

static bool names_the_memory_needed(void)
{
    struct locked locked;
    struct passphrase *recovery_key;
    if (!lock(&locked, 48 * MIB) ||
        keyslots_add_recovery(&locked.slots, locked.keyring, &recovery_key) != 1 ||
        !limit_address_space(24 * MIB))
        return false;
    bool named = unlock(&locked) == -ENOMEM && locked.memory_needed == 48 * MIB;
    locked.passphrase = recovery_key;
    return named && unlock(&locked) == 1;
}

static bool shrinks_the_default_memory(void)
{
    struct kdf_cost cost;
    return limit_address_space(48 * MIB) && kdf_calibrate(0, 1, &cost) == 0 &&
           cost.memory_kib <= 32 << 10;
}

static void put_file(const char *root, const char *name, const char *content)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    tap_require(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static void test_free_memory(void)
{
    const char *root = tap_scratch("root");
    tap_ok(free_memory(root) == UINT64_MAX, "memory that nothing reports is not doubted");
    put_file(root, "proc/meminfo", "MemFree: 1 kB\nMemAvailable:  900 kB\nSwapFree: 124 kB\n");
    tap_is(free_memory(root), MIB, "available memory and swap count");

    put_file(root, "proc/self/cgroup", "4:memory:/old\n0::/slice/unit\n");
    put_file(root, "sys/fs/cgroup/slice/unit/memory.max", "max\n");
    put_file(root, "sys/fs/cgroup/slice/memory.max", "9000\n");
    put_file(root, "sys/fs/cgroup/slice/memory.stat", "anon 1000\nfile 7000\n");
    tap_is(free_memory(root), 8000, "so does the limit of an enclosing cgroup");
    put_file(root, "sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
    tap_is(free_memory(root), 5000, "in either version of cgroups");
}

static bool has_mapping_flag(const void *address, const char *flag)
{
    char line[512];
    bool inside = false, found = false;
    FILE *maps = fopen("/proc/self/smaps", "r");
    tap_require(maps);
    while (fgets(line, sizeof line, maps)) {
        char *after;
        uintptr_t start = strtoull(line, &after, 16);
        if (*after == '-')
            inside =
                start <= (uintptr_t)address && (uintptr_t)address < strtoull(after + 1, NULL, 16);
        found |= inside && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, flag);
    }
    fclose(maps);
    return found;
}

static void *inherited_secret;

static bool locks_again_after_fork(void)
{
    return !has_mapping_flag(inherited_secret, " lo") && secret_relock() &&
           has_mapping_flag(inherited_secret, " lo");
}

static void test_secret_memory(void)
{
    inherited_secret = secret_alloc(100);
    tap_ok(has_mapping_flag(inherited_secret, " dd"), "a secret is left out of core dumps");
    if (!MLOCK_IS_IGNORED) {
        tap_ok(has_mapping_flag(inherited_secret, " lo"), "it is locked in memory");
        in_child(locks_again_after_fork, "and can be locked again after a fork");
    }
    secret_free(inherited_secret);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "fips") == 0)
        _exit(works_in_fips_mode() ? 0 : 1);

    in_child(starts_in_fips_mode, "FIPS mode: slots open, and the default is approved and works");
    in_child(works_without_aes_hardware, "without AES hardware the default is ChaCha20");
    in_child(names_the_memory_needed,
             "short of memory, the need is named and recovery still works");
    in_child(shrinks_the_default_memory, "a small machine gets a smaller default");
    test_free_memory();
    test_secret_memory();
    return tap_done();
}
