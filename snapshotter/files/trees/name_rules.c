/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/name_rules.h"

#include <glib.h>
#include <string.h>

#define ROTATION_DIGITS 3

static const char *const temporary_starts[] = {"~$", ".~lock.", "._", ".#", ".nfs", NULL};
static const char *const temporary_names[] = {"Thumbs.db", ".DS_Store", NULL};
static const char *const temporary_extensions[] = {"crdownload", "laccdb", "lck",  "ldb", "part",
                                                   "partial",    "swp",    "temp", "tmp", NULL};

static const char *const usual_extensions[] = {
    "7z",   "avi",  "backup", "bak", "bmp",  "bz2", "c",    "cbz",  "conf", "cpp", "csv",  "doc",
    "docm", "docx", "done",   "eml", "flac", "gif", "gz",   "h",    "heic", "htm", "html", "jpeg",
    "jpg",  "js",   "json",   "log", "m4a",  "m4v", "md",   "mkv",  "mov",  "mp3", "mp4",  "mpeg",
    "mpg",  "msg",  "odp",    "ods", "odt",  "ogg", "old",  "orig", "pdf",  "png", "ppt",  "pptx",
    "rar",  "rtf",  "svg",    "tar", "tgz",  "tif", "tiff", "ts",   "txt",  "wav", "webp", "xls",
    "xlsm", "xlsx", "xml",    "xz",  "yaml", "yml", "zip",  "zst",  NULL};

static bool is_among(const char *word, const char *const *words)
{
    while (*words && g_ascii_strcasecmp(word, *words) != 0)
        words++;
    return *words != NULL;
}

const char *name_extension(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? dot + 1 : "";
}

bool name_is_temporary(const char *name)
{
    for (const char *const *start = temporary_starts; *start; start++)
        if (g_str_has_prefix(name, *start))
            return true;
    return is_among(name, temporary_names) || is_among(name_extension(name), temporary_extensions);
}

bool name_end_is_rotation(const char *end)
{
    return *end && strchr(".-_", *end) &&
           (g_ascii_isdigit(end[1]) || g_str_has_prefix(end + 1, "old"));
}

bool name_gains_odd_extension(const char *old, const char *new)
{
    const char *extension = name_extension(new);
    const size_t length = strlen(extension);
    const bool numbered = length <= ROTATION_DIGITS && strspn(extension, "0123456789") == length;
    return !numbered && g_ascii_strcasecmp(name_extension(old), extension) != 0 &&
           !g_str_has_suffix(extension, "~") && !is_among(extension, usual_extensions);
}
