/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/key_advice.h"

#include "common/lines.h"
#include "crypto/recovery.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define TYPED_CHARACTERS_MIN 8

/* A terminal in a legacy code page, or an arrow key, gives bytes that no other could type again. */
static int refuse_binary(const struct passphrase *typed, struct problem *problem)
{
    bool control = false;
    for (size_t i = 0; i < typed->length; i++)
        control |= iscntrl(typed->bytes[i]) && typed->bytes[i] != '\t';
    return problem_set(problem, -EILSEQ, "%s; nothing was changed",
                       control ? "the passphrase holds a control character, as from an arrow key "
                                 "or Backspace. Type it again without"
                               : "the passphrase is not UTF-8, so another terminal could not type "
                                 "it. Set this terminal to UTF-8, or use no accented letters");
}

int key_advice_on_new(const struct passphrase *typed, struct problem *problem)
{
    if (typed->binary)
        return refuse_binary(typed, problem);
    size_t characters = 0;
    for (size_t i = 0; i < typed->length; i++)
        characters += (typed->bytes[i] & 0xc0) != 0x80; /* the rest continue one, in UTF-8 */
    if (characters >= TYPED_CHARACTERS_MIN)
        return 0;
    return problem_set(problem, -EINVAL,
                       "the passphrase is too short: a thief could try all of that length. Use at "
                       "least %d characters, and better five random words; nothing was changed",
                       TYPED_CHARACTERS_MIN);
}

static void advise_on_recovery_key(const struct recovery_likeness *likeness, struct problem *advice)
{
    if (likeness->stray_group)
        problem_set(advice, 0,
                    "it looks like a recovery key with a typing mistake in group %zu: those have "
                    "only the letters " RECOVERY_KEY_ALPHABET,
                    likeness->stray_group);
    else if (likeness->characters != RECOVERY_KEY_LETTERS)
        problem_set(advice, 0,
                    "it looks like a recovery key with a typing mistake: it has %zu letters, and "
                    "should have eight groups of eight",
                    likeness->characters);
    else
        problem_set(advice, 0,
                    "it looks like a recovery key, so look for a typing mistake in each group. If "
                    "there is none, it was removed or is another volume's");
}

static const char *advice_on_passphrase(const struct passphrase *key)
{
    if (key->binary)
        return "it was read as binary, so if it is text, save it as UTF-8";
    uint8_t last = key->length ? key->bytes[key->length - 1] : 0;
    if (last == ' ' || last == '\t')
        return "it ends with a space, which counts as part of it";
    if (memmem(key->bytes, key->length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        return "it holds a no-break space, as text from a web page may; type its spaces again";
    return "check the passphrase, or use the recovery key";
}

struct problem key_advice_on_wrong(const struct passphrase *key)
{
    struct problem advice;
    struct recovery_likeness likeness;
    if (recovery_key_resembles(key, &likeness))
        advise_on_recovery_key(&likeness, &advice);
    else
        problem_set(&advice, 0, "%s", advice_on_passphrase(key));
    return advice;
}
