/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Passphrases and key files, read alike by command and plugin.
 *
 * Input is text if it is valid UTF-8, or UTF-16 or UTF-32 with a byte order mark, and holds no
 * control character but tab, CR and LF. Text loses its mark and its final line ends, has other line
 * ends turned into LF, and becomes UTF-8 in form NFC. All else is binary and counts byte for byte.
 *
 * Every call that makes a passphrase returns 0 or a negative errno, among them:
 *   -ENODATA  it is empty
 *   -EFBIG    it is longer than PASSPHRASE_MAX_BYTES
 */
#ifndef REDOUBT_CRYPTO_PASSPHRASE_H
#define REDOUBT_CRYPTO_PASSPHRASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PASSPHRASE_MAX_BYTES ((size_t)8 << 20)

/* In secret memory. */
struct passphrase {
    bool binary;  /* worth saying when it opens nothing: the text may be in a legacy encoding */
    bool exposed; /* from a regular file that its group or others can read: warn */
    size_t length;
    uint8_t bytes[];
};

int passphrase_from_bytes(const void *bytes, size_t length, struct passphrase **passphrase);

/* "-" is standard input; if that is a terminal, it is asked for one line without echo. */
int passphrase_from_file(const char *path, struct passphrase **passphrase);

/*
 * The standard output of `/bin/sh -c command`, which inherits standard input and error. Unless
 * `volume_path` is NULL the command finds it in $REDOUBT_VOLUME. -ECHILD if the command fails, and
 * then `exit_status` is as a shell would give it.
 */
int passphrase_from_command(const char *command, const char *volume_path, int *exit_status,
                            struct passphrase **passphrase);

/* One line from the controlling terminal, without echo. -ENOTTY if there is no terminal. */
int passphrase_from_prompt(const char *prompt, struct passphrase **passphrase);

bool passphrase_equal(const struct passphrase *a, const struct passphrase *b);
void passphrase_free(struct passphrase *passphrase); /* wipes it; takes NULL */

#endif
