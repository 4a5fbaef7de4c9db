/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/smb_conf.h"

#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/name.h"
#include "common/samba_tools.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#define SHARE_NAME_MAX 80 /* characters, as in Windows */
#define BEGIN_LINE "\t# BEGIN redoubt share [%s]: rewritten; put your own settings after END\n"
#define END_LINE "\t# END redoubt share [%s]\n"

/* The file, and where a share's block lies in it, markers included. */
struct conf {
    const char *file;
    int directory; /* locked against other editors like us */
    struct stat status;
    char *text;
    const char *begin, *end; /* NULL without a block */
};

static const char *text_fault(const char *text, size_t *characters)
{
    size_t length = strlen(text);
    if (!length || text[0] == ' ' || text[length - 1] == ' ' || strstr(text, "  "))
        return "Samba drops spaces that come first, last or in pairs, and takes no empty name";
    if (strchr(text, '%'))
        return "Samba would take the % for a variable";
    *characters = 0;
    for (const utf8proc_uint8_t *c = (const utf8proc_uint8_t *)text; *c; ++*characters) {
        utf8proc_int32_t code;
        utf8proc_ssize_t bytes = utf8proc_iterate(c, -1, &code);
        if (bytes < 0 || utf8proc_category(code) == UTF8PROC_CATEGORY_CC)
            return "it holds a control character, or is not UTF-8";
        c += bytes;
    }
    return NULL;
}

const char *smb_share_name_fault(const char *name)
{
    size_t characters;
    const char *fault = text_fault(name, &characters);
    if (fault)
        return fault;
    if (strpbrk(name, "\"/\\[]:|<>+=;,*?"))
        return "Windows allows none of \" / \\ [ ] : | < > + = ; , * ? in a share's name";
    if (characters > SHARE_NAME_MAX)
        return "Windows allows a share's name 80 characters";
    for (const char *const *taken = WORDS("global", "globals", "homes", "printers", "ipc$"); *taken;
         taken++)
        if (!strcasecmp(name, *taken))
            return "that name has a meaning of its own to Samba";
    return NULL;
}

const char *smb_path_fault(const char *path)
{
    size_t characters;
    if (strpbrk(path, "\\\""))
        return "Samba would take the backslash or quotation mark for syntax";
    return text_fault(path, &characters);
}

/* `option` may be NULL. */
static int ask_testparm(const char *file, const char *section, const char *option, char **output,
                        struct problem *problem)
{
    struct problem cause;
    AUTO_FREE char *in_section = text_format("--section-name=%s", section);
    if (!samba_run(
            file, WORDS("testparm", "--suppress-prompt", "--skip-logic-checks", in_section, option),
            &(struct child_job){.output = output}, &cause))
        return 0;
    const int error = strstr(cause.text, "Unknown section") ? -ENOENT : -EINVAL;
    problem_set(problem, error, "%s", cause.text);
    return error;
}

int smb_conf_get(const char *file, const char *section, const char *parameter, char **value,
                 struct problem *problem)
{
    AUTO_FREE char *output = NULL;
    AUTO_FREE char *named = text_format("--parameter-name=%s", parameter);
    const int error = ask_testparm(file, section, named, &output, problem);
    if (!error)
        *value = text_format("%.*s", (int)strcspn(output, "\n"), output);
    return error;
}

int smb_conf_get_section(const char *file, const char *section, char **text,
                         struct problem *problem)
{
    return ask_testparm(file, section, NULL, text, problem);
}

char *smb_section_value(const char *text, const char *parameter)
{
    AUTO_FREE char *start = text_format("\n\t%s = ", parameter);
    const char *line = strcasestr(text, start);
    if (!line)
        return NULL;
    line += strlen(start);
    return text_format("%.*s", (int)strcspn(line, "\n"), line);
}

char *smb_conf_share_spelling(const char *file, const char *name)
{
    const struct name_spelling composed = name_compose(name), decomposed = name_decompose(name);
    if (!strcmp(composed.text, decomposed.text) || smb_share_name_fault(composed.text))
        return text_copy(name);
    AUTO_FREE char *ignored = NULL;
    for (const char *const *each = WORDS(name, composed.text, decomposed.text); *each; each++)
        if (smb_conf_get(file, *each, "path", &ignored, NULL) == 0)
            return text_copy(*each);
    return text_copy(composed.text);
}

static int read_text(struct conf *conf)
{
    if (stat(conf->file, &conf->status))
        return -errno;
    return S_ISREG(conf->status.st_mode) ? file_read(conf->file, &conf->text, NULL) : -EINVAL;
}

/* Leaves it for conf_close, whatever happens. */
static int conf_open(const char *file, const char *name, struct conf *conf, struct problem *problem)
{
    AUTO_FREE char *parent = text_copy(file);
    *conf = (struct conf){.file = file};
    conf->directory = open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = conf->directory < 0 || flock(conf->directory, LOCK_EX) ? -errno : read_text(conf);
    if (error || !conf->text) {
        problem_set(problem, 0, "cannot read %s: %s", file, error_text(error));
        return -EIO;
    }

    AUTO_FREE char *end_line = text_format(END_LINE, name);
    AUTO_FREE char *begin_line = text_format(BEGIN_LINE, name);
    conf->begin = strcasestr(conf->text, begin_line);
    conf->end = strcasestr(conf->begin ? conf->begin : conf->text, end_line);
    if (!conf->begin != !conf->end)
        return problem_set(problem, -EINVAL,
                           "in %s, the BEGIN or END line of share [%s] was changed. Remove the "
                           "section by hand",
                           file, name);
    if (conf->end)
        conf->end += strlen(end_line);
    return 0;
}

static void conf_close(struct conf *conf)
{
    if (conf->directory >= 0)
        close(conf->directory);
    free(conf->text);
}

bool smb_conf_has_block(const char *file, const char *name)
{
    struct conf conf;
    const bool has_block = !conf_open(file, name, &conf, NULL) && conf.begin;
    conf_close(&conf);
    return has_block;
}

static int write_draft(const struct conf *conf, FILE *out, const char *from, const char *to,
                       const char *replacement)
{
    if (fprintf(out, "%.*s%s%s", (int)(from - conf->text), conf->text, replacement, to) < 0 ||
        fflush(out) || fchown(fileno(out), conf->status.st_uid, conf->status.st_gid))
        return -errno;
    return 0;
}

static int check_draft(const char *draft, const char *name, const struct smb_conf_test *test,
                       struct problem *problem)
{
    struct problem cause;
    if (samba_run(draft, WORDS("testparm", "--suppress-prompt"), NULL, &cause) ||
        (test && test->check(draft, name, test->context, &cause)))
        return problem_set(problem, -EINVAL, "Samba's settings stay as they were, because %s",
                           cause.text);
    return 0;
}

/* Replaces the text between `from` and `to`, and then the file, in one step. */
static int conf_replace(const struct conf *conf, const char *from, const char *to,
                        const char *replacement, const char *name, const struct smb_conf_test *test,
                        struct problem *problem)
{
    struct draft draft;
    int verdict = 0, error = draft_open(&draft, conf->file, conf->status.st_mode & ALLPERMS);
    if (!error) {
        error = write_draft(conf, draft.out, from, to, replacement);
        verdict = error ? 0 : check_draft(draft.path, name, test, problem);
        if (error || verdict)
            draft_discard(&draft);
        else
            error = draft_commit(&draft, DRAFT_DURABLE);
    }
    if (error)
        return problem_set(problem, error, "cannot replace %s: %s", conf->file, error_text(error));
    return verdict;
}

static int check_name_is_free(const struct conf *conf, const char *name, struct problem *problem)
{
    AUTO_FREE char *path = NULL;
    int error = smb_conf_get(conf->file, name, "path", &path, problem);
    if (error)
        return error == -ENOENT ? 0 : error;
    return problem_set(problem, -EEXIST,
                       "%s already has a share [%s] that is not Redoubt's. Choose another --name",
                       conf->file, name);
}

static int put_block(const struct conf *conf, const char *name, const char *settings,
                     const struct smb_conf_test *test, struct problem *problem)
{
    const char *last = conf->text + strlen(conf->text);
    if (conf->begin) {
        AUTO_FREE char *block = text_format(BEGIN_LINE "%s" END_LINE, name, settings, name);
        return conf_replace(conf, conf->begin, conf->end, block, name, test, problem);
    }
    AUTO_FREE char *section =
        text_format("%s\n[%s]\n" BEGIN_LINE "%s" END_LINE,
                    last > conf->text && last[-1] != '\n' ? "\n" : "", name, name, settings, name);
    return conf_replace(conf, last, last, section, name, test, problem);
}

int smb_conf_put_share(const char *file, const char *name, const char *settings,
                       const struct smb_conf_test *test, struct problem *problem)
{
    struct conf conf;
    int error = conf_open(file, name, &conf, problem);
    if (!error && !conf.begin)
        error = check_name_is_free(&conf, name, problem);
    if (!error)
        error = put_block(&conf, name, settings, test, problem);
    conf_close(&conf);
    return error;
}

static bool section_ends(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");
        if (*text != '#' && *text != ';')
            return !*text || *text == '[';
        text += strcspn(text, "\n");
    }
}

static int remove_block(const struct conf *conf, const char *name, struct problem *problem)
{
    AUTO_FREE char *heading = text_format("\n[%s]\n", name);
    size_t length = strlen(heading);
    if ((size_t)(conf->begin - conf->text) < length || !section_ends(conf->end) ||
        strncasecmp(conf->begin - length, heading, length) != 0)
        return put_block(conf, name, "\tavailable = no\n", NULL, problem);

    const char *from = conf->begin - length;
    bool after_blank_line = from == conf->text || from[-1] == '\n';
    return conf_replace(conf, from + !after_blank_line, conf->end, "", name, NULL, problem);
}

int smb_conf_remove_share(const char *file, const char *name, struct problem *problem)
{
    struct conf conf;
    int error = conf_open(file, name, &conf, problem);
    if (!error)
        error = conf.begin ? remove_block(&conf, name, problem)
                           : problem_set(problem, -ENOENT,
                                         "%s has no share [%s] of Redoubt's. Give the --name and "
                                         "--smb-conf that it was made with",
                                         file, name);
    conf_close(&conf);
    return error;
}
