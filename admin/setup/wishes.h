/* SPDX-License-Identifier: BSD-3-Clause */
/* What the admin asks for: by an option or, on a terminal, in answer to a question. */
#ifndef REDOUBT_ADMIN_SETUP_WISHES_H
#define REDOUBT_ADMIN_SETUP_WISHES_H

#include "admin/setup/setup.h"

struct wish {
    const char *option;
    const char *question; /* NULL not to ask */
    const char *fallback; /* for an empty answer; may be NULL */
    /* Returns NULL, or what is wrong with the text. */
    const char *(*take)(struct setup *setup, const char *option, const char *text);
};

bool setup_may_ask(const struct invocation *invocation);

/* Asks until the answer is good. These return an exit status. */
int wish_take(struct setup *setup, const struct invocation *invocation, const struct wish *wish);
int mail_wishes_take(struct setup *setup, const struct invocation *invocation);
int bucket_wishes_take(struct setup *setup, const struct invocation *invocation);
int unlock_wishes_take(struct setup *setup, const struct invocation *invocation);

/* Each is a `take`, from the file of its step. */
const char *take_replica(struct setup *setup, const char *option, const char *text);
const char *take_file_server(struct setup *setup, const char *option, const char *text);
const char *take_listen(struct setup *setup, const char *option, const char *text);

/* Chooses where a separate storage host listens, and sets its variables. */
int link_plan(struct setup *setup, struct problem *problem);

/* Sets up `setup` for a separate file server. */
int carry_file_read(struct setup *setup, const char *path, struct problem *problem);

/* NULL, or why a group cannot be called so. */
const char *group_name_fault(const char *name);

#endif
