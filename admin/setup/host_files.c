/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/host_files.h"

#include "common/files.h"
#include "common/heap_text.h"

#include <errno.h>
#include <glib.h>
#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int cannot(const char *verb, const char *path, int error, struct problem *problem)
{
    return problem_set(problem, error, "cannot %s %s: %s", verb, path, error_text(error));
}

bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

const char *folder_of(struct setup *setup, const char *path)
{
    AUTO_FREE char *copy = text_copy(path);
    return setup_text(setup, "%s", dirname(copy));
}

const char *nearest_existing(struct setup *setup, const char *path)
{
    while (access(path, F_OK) != 0 && strlen(path) > 1)
        path = folder_of(setup, path);
    return path;
}

uint64_t free_bytes_at(struct setup *setup, const char *path)
{
    struct statvfs filesystem;
    if (statvfs(nearest_existing(setup, path), &filesystem) != 0 || !filesystem.f_blocks)
        return UINT64_MAX;
    return (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
}

const char *sandbox_path_fault(const char *path)
{
    if (!g_utf8_validate(path, -1, NULL) ||
        g_regex_match_simple("[[:cntrl:]\"\\\\%$`{\\xa0]", path, 0, 0))
        return "systemd or the policy would misread a character in it; choose a plainer path";
    if (g_regex_match_simple("^/(home|root|run/user|tmp|var/tmp|dev|proc|sys)(/|$)", path, 0, 0))
        return "Redoubt's services cannot see home folders, temporary folders or devices; use a "
               "filesystem that is mounted below /mnt or /srv";
    return NULL;
}

int read_host_file(struct setup *setup, const char *path, const char **text,
                   struct problem *problem)
{
    AUTO_FREE char *read = NULL;
    const int error = file_read(path, &read, problem);
    *text = setup_text(setup, "%s", read ?: "");
    if (read)
        explicit_bzero(read, strlen(read));
    return error == -ENOENT ? 0 : error;
}

bool host_file_holds(struct setup *setup, const char *path, const char *text)
{
    const char *held;
    return !read_host_file(setup, path, &held, NULL) && !strcmp(held, text);
}

static const struct passwd *server_account(void)
{
    const struct passwd *account = getpwnam(SERVER_ACCOUNT);
    errno = ESRCH;
    return account;
}

/* Under a fixed name, so that the next run clears away a secret that a killed one has left. */
static int open_draft(struct draft *draft, const char *target, mode_t mode)
{
    *draft = (struct draft){
        .path = text_format("%s" DRAFT_ENDING, target), .target = target, .mode = mode};
    (void)unlink(draft->path);
    const mode_t mask = umask(077);
    draft->out = fopen(draft->path, "wxe");
    const int error = draft->out ? 0 : -errno;
    umask(mask);
    if (error)
        text_free(&draft->path);
    return error;
}

int put_host_file(const char *path, const char *text, enum file_readers readers,
                  struct problem *problem)
{
    static const mode_t modes[] = {[FOR_ROOT] = 0600, [FOR_SERVER] = 0640, [FOR_ANYONE] = 0644};
    struct draft draft;
    int error = open_draft(&draft, path, modes[readers]);
    if (error)
        return cannot("write", path, error, problem);
    (void)setvbuf(draft.out, NULL, _IONBF, 0); /* nobody would wipe its buffer */
    (void)fputs(text, draft.out);
    const struct passwd *account = server_account();
    if (readers == FOR_SERVER && (!account || fchown(fileno(draft.out), 0, account->pw_gid))) {
        error = -errno;
        draft_discard(&draft);
    } else {
        error = draft_commit(&draft, DRAFT_DURABLE);
    }
    return error ? cannot("write", path, error, problem) : 0;
}

int rename_host_file(const char *path, const char *new_path, struct problem *problem)
{
    const int error = rename(path, new_path) ? -errno : sync_directory_of(new_path);
    return error ? cannot("rename", path, error, problem) : 0;
}

int remove_host_file(const char *path, struct problem *problem)
{
    if (unlink(path) != 0)
        return errno == ENOENT ? 0 : cannot("remove", path, -errno, problem);
    const int error = sync_directory_of(path);
    return error ? cannot("remove", path, error, problem) : 0;
}

int make_host_folder(const char *path, mode_t mode, struct problem *problem)
{
    if (mkdir(path, mode) != 0)
        return errno == EEXIST ? 0 : cannot("make", path, -errno, problem);
    const int error = sync_directory_of(path);
    return error ? cannot("make", path, error, problem) : 0;
}

bool belongs_to_server(const char *path)
{
    const struct passwd *account = server_account();
    struct stat status;
    return account && stat(path, &status) == 0 && status.st_uid == account->pw_uid;
}

/* Follows no link, which the server's account could have put in one of its folders. */
int give_to_server(const char *path, struct problem *problem)
{
    const struct passwd *account = server_account();
    if (!account || lchown(path, account->pw_uid, account->pw_gid))
        return cannot("give the account " SERVER_ACCOUNT, path, -errno, problem);
    return 0;
}

static const char *reminder_file(struct setup *setup, const char *work)
{
    return setup_text(setup, SETTINGS_FOLDER "/.%s.pending-%s", setup->name, work);
}

int reminder_set(struct setup *setup, const char *work, struct problem *problem)
{
    return put_host_file(reminder_file(setup, work), "", FOR_ROOT, problem);
}

bool reminder_is_set(struct setup *setup, const char *work)
{
    return path_exists(reminder_file(setup, work));
}

int reminder_clear(struct setup *setup, const char *work, struct problem *problem)
{
    return remove_host_file(reminder_file(setup, work), problem);
}
