/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/board.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct board *board_open(const char *path, struct problem *problem)
{
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* A hole would turn a full filesystem into SIGBUS. */
    int error = fd < 0 ? errno : posix_fallocate(fd, 0, sizeof(struct board));
    void *board = MAP_FAILED;
    if (!error)
        board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED)
        problem_set(problem, 0, "cannot use %s: %s", path, error_text(error ? -error : -errno));
    if (fd >= 0)
        close(fd);
    return board == MAP_FAILED ? NULL : board;
}

void board_close(struct board *board)
{
    if (board)
        munmap(board, sizeof *board);
}

void board_note_loss(struct board *board, enum loss_cause cause)
{
    enum loss_cause known = board->loss;
    while ((known == LOSS_NONE || known == LOSS_REQUEST_FAILED) &&
           !atomic_compare_exchange_weak(&board->loss, &known, cause))
        continue;
}
