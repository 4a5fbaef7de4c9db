/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/s3_refusal.h"

#include "common/escape.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "common/words.h"

#include <errno.h>

static bool is_among(const struct s3_answer *answer, const char *const *codes)
{
    return g_strv_contains(codes, answer->fault.code);
}

static int explain_region(const struct s3_account *account, const struct s3_answer *answer,
                          struct problem *problem)
{
    AUTO_FREE char *region = text_copy(*answer->region ? answer->region : answer->fault.region);
    text_make_printable(region);
    return problem_set(problem, -EINVAL,
                       "the bucket %s is not in the region %s at %s%s%s: correct AWS_REGION and "
                       "AWS_ENDPOINT_URL",
                       account->bucket, account->region, account->endpoint,
                       *region ? ", but in " : "", region);
}

/* 0 unless it is about who asks, or where. */
static int explain_account(const struct s3_account *account, const struct s3_answer *answer,
                           struct problem *problem)
{
    const int64_t skew_ms = answer->date_ms ? wall_clock_ms() - answer->date_ms : 0;
    if (is_among(answer, WORDS("RequestTimeTooSkewed")))
        return problem_set(problem, -EINVAL,
                           "this machine's clock is %s %s the server's, which refuses it for that: "
                           "set the clock, as with `timedatectl set-ntp true`",
                           format_duration((uint64_t)ABS(skew_ms)).text,
                           skew_ms > 0 ? "ahead of" : "behind");
    if (answer->status / 100 == 3 ||
        is_among(answer, WORDS("AuthorizationHeaderMalformed", "InvalidRegion",
                               "IllegalLocationConstraintException")))
        return explain_region(account, answer, problem);
    if (is_among(answer, WORDS("InvalidAccessKeyId", "ExpiredToken", "InvalidToken")))
        return problem_set(problem, -EINVAL,
                           "%s does not know the access key, or it has expired: check "
                           "AWS_ACCESS_KEY_ID or the credentials file, and the endpoint",
                           account->endpoint);
    if (is_among(answer, WORDS("SignatureDoesNotMatch")))
        return problem_set(problem, -EINVAL,
                           "%s rejects the secret key: check AWS_SECRET_ACCESS_KEY or the "
                           "credentials file, and the region",
                           account->endpoint);
    if (is_among(answer, WORDS("NoSuchBucket", "InvalidBucketName")))
        return problem_set(problem, -ENXIO,
                           "there is no bucket %s at %s: check its name, or create it there with "
                           "Object Lock",
                           account->bucket, account->endpoint);
    return 0;
}

int s3_explain_refusal(const struct s3_account *account, const struct s3_request *request,
                       const struct s3_answer *answer, struct problem *problem)
{
    const long status = answer->status;
    const int error = explain_account(account, answer, problem);
    if (error)
        return error;
    AUTO_FREE char *said = text_format("%s answers %s %s with %ld %s%s%s", account->endpoint,
                                       request->key ? request->method : "the listing of",
                                       request->key ?: account->bucket, status, answer->fault.code,
                                       *answer->fault.message ? ": " : "", answer->fault.message);
    const bool locks =
        request->lock_until_ms || g_str_has_prefix(request->query ?: "", "retention");
    if (locks && (status == 501 || is_among(answer, WORDS("InvalidRequest"))))
        return problem_set(problem, -ENOTSUP,
                           "the bucket takes no locks (%s). Create one with Object Lock, or give "
                           "--lock 0 for a copy that anyone with the credentials can delete",
                           said);
    if ((status >= 500 && status != 501 && status != 507) || status == 429 || status == 408 ||
        is_among(answer,
                 WORDS("RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted")))
        return problem_set(problem, -EAGAIN,
                           "%s. It is busy or failing: run the command again later", said);
    if (request->key && (status == 404 || status == 416))
        return problem_set(problem, status == 404 ? -ENOENT : -EBADMSG, "%s", said);
    if (status == 403)
        return problem_set(problem, -EACCES, "%s. Check the bucket's policy and quota%s", said,
                           locks ? ", and that it allows a lock of this length" : "");
    return problem_set(problem, -EREMOTEIO, "%s. Check the endpoint and the bucket's settings",
                       said);
}
