/* SPDX-License-Identifier: BSD-3-Clause */
/* A bucket's login: from a file, the AWS_ variables, an earlier run, or questions. */
#include "admin/remote/s3/s3_account.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/step_bucket.h"
#include "admin/setup/wishes.h"
#include "common/heap_text.h"
#include "crypto/passphrase.h"
#include "crypto/secret.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

/* Without `file`, from the variables or AWS's usual file. */
static int take_login(struct setup *setup, const char *file, struct problem *problem)
{
    struct s3_account *account;
    const int error =
        s3_account_load(setup->bucket.address, file, setup->bucket.allow_http, &account, problem);
    if (error)
        return error;
    const bool expires = *account->token;
    setup->bucket.login =
        setup_text(setup,
                   "endpoint_url = %s\nregion = %s\naws_access_key_id = \"%s\"\n"
                   "aws_secret_access_key = \"%s\"\n",
                   account->endpoint, account->region, account->key_id, account->secret);
    secret_free(account);
    return expires ? problem_set(problem, -EINVAL,
                                 "a login with a session token expires, and the copies would stop. "
                                 "Make an access key for the bucket")
                   : 0;
}

static const char *take_answer(struct setup *setup, const char *key, const char *text)
{
    if (!g_regex_match_simple("^[!#-~]+$", text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0))
        return "that has a space, a quotation mark or a letter that is not ASCII";
    setup->bucket.login = setup_text(setup, "%s%s = \"%s\"\n", setup->bucket.login, key, text);
    return NULL;
}

static int ask_for_login(struct setup *setup, const struct invocation *invocation)
{
    const struct wish wishes[] = {
        {"endpoint_url", "What is the bucket's endpoint, as https://HOST? For Amazon, none.", NULL,
         take_answer},
        {"region", "Which region is it in?", "us-east-1", take_answer},
        {"aws_access_key_id", "What is the id of its access key?", NULL, take_answer},
    };
    struct passphrase *typed;
    struct problem problem;
    setup->bucket.login = "";
    for (size_t i = 0; i < G_N_ELEMENTS(wishes); i++)
        if (wish_take(setup, invocation, &wishes[i]))
            return EXIT_FAILED;
    if (passphrase_from_prompt("What is its secret key? ", &typed))
        return fail("no secret key, so nothing was changed");
    char *secret = (char *)setup_text(setup, "%.*s", (int)typed->length, typed->bytes);
    passphrase_free(typed);
    const char *fault = take_answer(setup, "aws_secret_access_key", g_strstrip(secret));
    if (fault)
        return fail("%s", fault);
    int fd;
    const char *file = bucket_login_in_memory(setup, &fd, &problem);
    const bool is_good = file && take_login(setup, file, &problem) == 0;
    if (file)
        close(fd);
    return is_good ? EXIT_DONE : fail("%s", problem.text);
}

/* It is copied, since the snapshotter could not read it in /root or /tmp. */
static int take_authority(struct setup *setup)
{
    const char *path = getenv("AWS_CA_BUNDLE");
    if (!path || !*path)
        return EXIT_DONE;
    if (read_host_file(setup, path, &setup->bucket.authority, NULL) || !*setup->bucket.authority)
        return fail("cannot read %s, which AWS_CA_BUNDLE names", path);
    variable_set(setup, "AWS_CA_BUNDLE", setup_file(setup, "s3-ca.pem"), SNAPSHOTTER_UNIT);
    return EXIT_DONE;
}

int bucket_wishes_take(struct setup *setup, const struct invocation *invocation)
{
    const struct policy_replica *earlier = policy_bucket(setup);
    const char *file = option_text(invocation, "credentials");
    struct problem problem;
    if (!setup->bucket.address)
        return file || option_given(invocation, "allow-http")
                   ? fail_usage(invocation,
                                "--credentials and --allow-http need --replica s3://BUCKET/PREFIX")
                   : EXIT_DONE;
    setup->bucket.allow_http =
        option_given(invocation, "allow-http") || (earlier && earlier->allow_http);
    setup->bucket.only_look = option_given(invocation, "dry-run");
    const bool is_told = file || getenv("AWS_ACCESS_KEY_ID");
    const char *stored = stored_login_file(setup);
    if (!is_told && stored && !strcmp(replica_address(setup, earlier), setup->bucket.address))
        file = stored;
    if (!is_told && !file && setup_may_ask(invocation))
        return ask_for_login(setup, invocation) ?: take_authority(setup);
    if (take_login(setup, file && !strcmp(file, "-") ? "/dev/stdin" : file, &problem))
        return fail("%s", problem.text);
    return take_authority(setup);
}
