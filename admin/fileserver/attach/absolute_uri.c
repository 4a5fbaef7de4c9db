/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/absolute_uri.h"

#include "common/heap_text.h"
#include "common/percent.h"
#include "common/words.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool names_relative_path(const char *parameter)
{
    const char *value = parameter + strcspn(parameter, "=&");
    if (value[0] != '=' || value[1] == '/' || !strncasecmp(value + 1, "%2f", 3))
        return false;
    for (const char *const *key = WORDS("socket=", "tls-psk-file=", "tls-certificates="); *key;
         key++)
        if (!strncmp(parameter, *key, strlen(*key)))
            return true;
    return false;
}

static void put_encoded(FILE *uri, const char *text)
{
    AUTO_FREE char *encoded = percent_encode(text);
    (void)fputs(encoded, uri);
}

static void put_working_directory(FILE *uri)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    if (!here)
        return;
    put_encoded(uri, here);
    (void)fputc('/', uri);
}

char *uri_with_absolute_paths(const char *uri)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        abort();
    const char *query = strchr(uri, '?');
    bool relative = false;
    for (const char *c = uri; *c; c++) {
        /* People type names as they are, and no valid URI holds these. */
        if (*c == ' ' || *c & 0x80)
            put_encoded(out, (char[]){*c, '\0'});
        else
            (void)fputc(*c, out);
        if (query && (c == query || (c > query && *c == '&'))) {
            relative = names_relative_path(c + 1);
        } else if (relative && *c == '=') {
            put_working_directory(out);
            relative = false;
        }
    }
    if (fclose(out))
        abort();
    return text;
}
