/* SPDX-License-Identifier: BSD-3-Clause */
/* `redoubt ciphers`: the cipher table, as this machine has it. */
#include "admin/cli/output.h"
#include "crypto/cipher.h"

#include <inttypes.h>

static json_t *describe_cipher(const struct cipher *cipher)
{
    return json_pack("{s:s, s:i, s:i, s:b, s:b, s:b, s:b, s:b, s:s?}", "name", cipher->name, "id",
                     cipher->id, "strength_bits", cipher->strength_bits, "hardware",
                     cipher_accelerated(cipher), "available", cipher_available(cipher), "default",
                     cipher == cipher_default(), "fips_approved", cipher_fips_approved(cipher),
                     "weak", cipher->weakness != NULL, "weakness", cipher->weakness);
}

static const char *yes_or_no(const json_t *cipher, const char *key)
{
    return member_flag(cipher, key) ? "yes" : "no";
}

static const char *remark_on(const json_t *cipher)
{
    if (member_flag(cipher, "default"))
        return "the default here";
    if (crypto_fips_mode() && !member_flag(cipher, "available"))
        return "refused in FIPS mode";
    if (crypto_fips_mode() && !member_flag(cipher, "fips_approved"))
        return "not approved in FIPS mode";
    return "";
}

static void print_ciphers(const json_t *ciphers)
{
    struct table *table =
        table_new((const char *[]){"NAME", ">BITS", "HARDWARE", "AVAILABLE", "NOTE", NULL});
    for (size_t i = 0; i < json_array_size(ciphers); i++) {
        const json_t *cipher = json_array_get(ciphers, i);
        table_cell(table, "%s", member_text(cipher, "name"));
        table_cell(table, "%" PRIu64, member_number(cipher, "strength_bits"));
        table_cell(table, "%s", yes_or_no(cipher, "hardware"));
        table_cell(table, "%s", yes_or_no(cipher, "available"));
        if (member_flag(cipher, "weak"))
            table_cell(table, "weak: %s", member_text(cipher, "weakness"));
        else
            table_cell(table, "%s", remark_on(cipher));
    }
    table_print(table);
}

static int run_ciphers(struct invocation *invocation)
{
    json_t *ciphers = json_array();
    for (size_t i = 0; i < cipher_count(); i++)
        json_array_append_new(ciphers, describe_cipher(cipher_at(i)));
    return print_result(invocation, ciphers, print_ciphers);
}

static const struct command ciphers_command = {
    .name = "ciphers",
    .operands = "",
    .group = GROUP_KEYS,
    .summary = "List the ciphers",
    .details = "Shows each cipher's key strength, whether this processor speeds it up, and whether "
               "it can be used here. All of them authenticate. The weak ones need "
               "--allow-weak-cipher.",
    .example = "redoubt ciphers",
    .takes = TAKES_JSON,
    .run = run_ciphers,
};
COMMAND(ciphers_command)
