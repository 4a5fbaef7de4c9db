/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/losses.h"

#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/relay/lease_client.h"
#include "common/heap_text.h"

static void losses_note(const struct run_state *state, enum loss_cause loss)
{
    struct board *board = bridge_board(state, NULL);
    if (board)
        board_note_loss(board, loss);
    board_close(board);
}

enum loss_cause losses_check(const struct run_state *state)
{
    if (!bridge_is_writable(state))
        return LOSS_NONE;
    if (daemon_has_ended(state, "relay") || device_was_disconnected(state))
        losses_note(state, LOSS_PROCESS_ENDED);
    return bridge_status(state).loss;
}

void losses_note_failed_sync(const struct run_state *state)
{
    if (losses_check(state) == LOSS_NONE)
        losses_note(state, LOSS_REQUEST_FAILED);
}

static int tell(const struct run_state *state, enum loss_cause loss, bool ended)
{
    const struct lease_news news = {.identity = bridge_identity(state),
                                    .writer = bridge_status(state).writer,
                                    .loss = loss,
                                    .ended = ended};
    AUTO_FREE char *uri = bridge_uri(state);
    return news.writer ? lease_tell(uri, &news, NULL) : 0;
}

enum loss_cause losses_report(const struct run_state *state, enum loss_cause *reported)
{
    const enum loss_cause loss = losses_check(state);
    if (loss != *reported && tell(state, loss, false) == 0)
        *reported = loss;
    return loss;
}

enum loss_cause losses_conclude(const struct run_state *state, bool had_saves)
{
    const struct bridge_status status = bridge_status(state);
    enum loss_cause loss = LOSS_NONE;
    if (had_saves && bridge_is_writable(state))
        loss = status.loss || status.closed ? status.loss : LOSS_PROCESS_ENDED;
    (void)tell(state, loss, true);
    return loss;
}
