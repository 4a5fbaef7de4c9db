/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/s3_http.h"

#include "admin/remote/s3/s3_refusal.h"
#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "crypto/secret.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#define FAULT_BYTES_MAX ((size_t)64 << 10)
#define BUFFER_BYTES (512L << 10)
#define PAUSE_FIRST_MS 100U
#define PAUSE_MAX_MS 20000U
#define NAP_MS 50U
#define FIRST_CONTACT_TRIES 3
#define CONNECT_MS 30000U
#define ENCRYPTION_HEADERS "x-amz-server-side-encryption"

#define CURL_FUNCTIONS(EACH)                                                                       \
    EACH(curl_easy_cleanup)                                                                        \
    EACH(curl_easy_getinfo)                                                                        \
    EACH(curl_easy_init)                                                                           \
    EACH(curl_easy_perform)                                                                        \
    EACH(curl_easy_reset)                                                                          \
    EACH(curl_easy_setopt)                                                                         \
    EACH(curl_easy_strerror)                                                                       \
    EACH(curl_getdate)                                                                             \
    EACH(curl_global_init)                                                                         \
    EACH(curl_slist_append)                                                                        \
    EACH(curl_slist_free_all)

#undef curl_easy_setopt
#undef curl_easy_getinfo
static struct {
#define CURL_POINTER(name) __typeof__(name) *(name);
    CURL_FUNCTIONS(CURL_POINTER)
    bool loaded;
} lib;

struct s3 {
    struct s3_account *account;
    struct s3_manners manners;
    GAsyncQueue *handles; /* idle ones, each with its connection */
    _Atomic uint64_t requests, due_us;
    _Atomic int64_t clock_offset_ms; /* from the monotonic clock to the server's */
    atomic_bool has_answered;
};

/* One try. */
struct s3_attempt {
    struct s3 *s3;
    struct s3_request *request;
    CURL *handle;
    size_t sent;
    bool overflowed, is_compliance;
    struct s3_answer answer;
    char curl_error[CURL_ERROR_SIZE];
};

static void load_library(void)
{
    void *library = dlopen("libcurl-gnutls.so.4", RTLD_LAZY) ?: dlopen("libcurl.so.4", RTLD_LAZY);
    bool complete = library;
#define CURL_FIND(name) complete = complete && (lib.name = dlsym(library, #name));
    CURL_FUNCTIONS(CURL_FIND)
    lib.loaded = complete && lib.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

int s3_open(struct s3_account *account, const struct s3_manners *manners, struct s3 **s3,
            struct problem *problem)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    if (!lib.loaded) {
        secret_free(account);
        return problem_set(problem, -ELIBACC, "a bucket needs libcurl: install libcurl3-gnutls");
    }
    *s3 = g_new0(struct s3, 1);
    (*s3)->account = account;
    (*s3)->manners = *manners;
    (*s3)->handles = g_async_queue_new_full(lib.curl_easy_cleanup);
    return 0;
}

void s3_close(struct s3 *s3)
{
    if (!s3)
        return;
    g_async_queue_unref(s3->handles);
    secret_free(s3->account);
    g_free(s3);
}

const struct s3_account *s3_account_of(const struct s3 *s3)
{
    return s3->account;
}

uint64_t s3_request_count(const struct s3 *s3)
{
    return s3->requests;
}

int64_t s3_now(const struct s3 *s3)
{
    return (int64_t)monotonic_ms() + s3->clock_offset_ms;
}

static bool is_cancelled(const struct s3 *s3)
{
    return s3->manners.cancelled && s3->manners.cancelled(s3->manners.context);
}

static void wait_until(const struct s3 *s3, uint64_t due_ms)
{
    for (uint64_t left; (left = excess(due_ms, monotonic_ms())) && !is_cancelled(s3);)
        sleep_ms(min_u64(left, NAP_MS));
}

static void pace(struct s3 *s3, size_t bytes)
{
    if (!s3->manners.rate)
        return;
    uint64_t before = s3->due_us, due;
    do
        due =
            max_u64(before, (monotonic_ms() - NAP_MS) * 1000) + bytes * 1000000 / s3->manners.rate;
    while (!atomic_compare_exchange_weak(&s3->due_us, &before, due));
    wait_until(s3, due / 1000);
}

static size_t give_body(char *buffer, size_t size, size_t count, void *context)
{
    struct s3_attempt *attempt = context;
    const struct iovec *body = attempt->request->body;
    const bool second = attempt->sent >= body[0].iov_len;
    const size_t within = attempt->sent - (second ? body[0].iov_len : 0);
    const uint64_t rate = attempt->s3->manners.rate;
    const size_t length = min_u64(min_u64(size * count, body[second].iov_len - within),
                                  rate ? rate / (1000 / NAP_MS) + 1 : SIZE_MAX);
    if (length)
        memcpy(buffer, (const char *)body[second].iov_base + within, length);
    attempt->sent += length;
    pace(attempt->s3, length);
    return length;
}

/* For when a connection that was kept open turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    (void)origin;
    ((struct s3_attempt *)context)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct s3_attempt *attempt = context;
    struct s3_request *request = attempt->request;
    const size_t length = size * count;
    lib.curl_easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE, &attempt->answer.status);
    const bool failed = attempt->answer.status / 100 != 2;
    const size_t asked = request->range ?: request->reply_max;
    const size_t most = failed || !asked ? FAULT_BYTES_MAX : asked;
    if (length > most - request->received) {
        attempt->overflowed = true;
        return 0;
    }
    if (request->into && !failed)
        memcpy(request->into + request->received, data, length);
    else
        g_byte_array_append(request->reply, (const uint8_t *)data, (unsigned)length);
    request->received += length;
    pace(attempt->s3, length);
    return length;
}

static size_t take_header(char *data, size_t size, size_t count, void *context)
{
    struct s3_attempt *attempt = context;
    struct s3_request *request = attempt->request;
    g_autofree char *name = g_strndup(data, size * count);
    char *colon = strchr(name, ':');
    if (!colon)
        return size * count;
    *colon = '\0';
    const char *value = g_strstrip(colon + 1);
    if (g_ascii_strcasecmp(name, "date") == 0)
        attempt->answer.date_ms = (int64_t)MAX(lib.curl_getdate(value, NULL), 0) * 1000;
    else if (g_ascii_strcasecmp(name, "x-amz-version-id") == 0)
        g_strlcpy(request->version, value, sizeof request->version);
    else if (g_ascii_strcasecmp(name, "x-amz-object-lock-mode") == 0)
        attempt->is_compliance = g_str_equal(value, "COMPLIANCE");
    else if (g_ascii_strcasecmp(name, "x-amz-object-lock-retain-until-date") == 0)
        request->locked_until_ms = s3_time_parse(value);
    else if (g_ascii_strncasecmp(name, ENCRYPTION_HEADERS, strlen(ENCRYPTION_HEADERS)) == 0 ||
             g_ascii_strcasecmp(name, "x-amz-storage-class") == 0)
        g_strlcat(request->storage, value, sizeof request->storage);
    else if (g_ascii_strcasecmp(name, "x-amz-bucket-region") == 0)
        g_strlcpy(attempt->answer.region, value, sizeof attempt->answer.region);
    return size * count;
}

static int on_progress(void *s3, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return is_cancelled(s3);
}

__attribute__((format(printf, 2, 3))) static void add_header(struct curl_slist **headers,
                                                             const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *header = text_vformat(format, arguments);
    va_end(arguments);
    if (!(*headers = lib.curl_slist_append(*headers, header)))
        abort();
}

/* The signature covers this, and so the body. */
static char *body_md5(const struct s3_request *request)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    uint8_t digest[16];
    size_t length = sizeof digest;
    for (size_t i = 0; i < G_N_ELEMENTS(request->body); i++)
        g_checksum_update(sum, request->body[i].iov_base, (gssize)request->body[i].iov_len);
    g_checksum_get_digest(sum, digest, &length);
    return g_base64_encode(digest, length);
}

static struct curl_slist *make_headers(const struct s3 *s3, const struct s3_request *request)
{
    struct curl_slist *headers = NULL;
    add_header(&headers, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (*s3->account->token)
        add_header(&headers, "x-amz-security-token: %s", s3->account->token);
    if (g_str_equal(request->method, "PUT")) {
        g_autofree char *md5 = body_md5(request);
        add_header(&headers, "Content-MD5: %s", md5);
    }
    if (request->lock_until_ms) {
        add_header(&headers, "x-amz-object-lock-mode: COMPLIANCE");
        add_header(&headers, "x-amz-object-lock-retain-until-date: %s",
                   format_time(request->lock_until_ms).text);
    }
    if (request->range)
        add_header(&headers, "Range: bytes=%" PRIu64 "-%" PRIu64, request->offset,
                   request->offset + request->range - 1);
    return headers;
}

#define SET(option, value) lib.curl_easy_setopt(attempt->handle, CURLOPT_##option, value)

static void aim(struct s3_attempt *attempt)
{
    const struct s3_account *account = attempt->s3->account;
    const struct s3_request *request = attempt->request;
    const uint64_t timeout_ms = attempt->s3->manners.timeout_ms;
    AUTO_FREE char *signing = text_format("aws:amz:%s:s3", account->region);
    AUTO_FREE char *url =
        text_format("%s/%s%s%s%s%s%s", account->endpoint, account->bucket, request->key ? "/" : "",
                    request->key ? account->prefix : "", request->key ?: "",
                    request->query ? "?" : "", request->query ?: "");
    SET(URL, url);
    SET(AWS_SIGV4, signing);
    SET(USERNAME, account->key_id);
    SET(PASSWORD, account->secret);
    SET(USERAGENT, PACKAGE_TARNAME "/" PACKAGE_VERSION);
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(NOSIGNAL, 1L);
    SET(CONNECTTIMEOUT_MS, (long)min_u64(timeout_ms, CONNECT_MS));
    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, (long)divide_up(timeout_ms, 1000));
    if (account->is_loopback)
        SET(NOPROXY, "*");
    if (getenv("AWS_CA_BUNDLE"))
        SET(CAINFO, getenv("AWS_CA_BUNDLE"));
}

static void connect_callbacks(struct s3_attempt *attempt)
{
    const struct s3_request *request = attempt->request;
    SET(ERRORBUFFER, attempt->curl_error);
    SET(BUFFERSIZE, attempt->s3->manners.rate ? (long)CURL_MAX_WRITE_SIZE : BUFFER_BYTES);
    SET(WRITEFUNCTION, take_body);
    SET(WRITEDATA, attempt);
    SET(HEADERFUNCTION, take_header);
    SET(HEADERDATA, attempt);
    SET(XFERINFOFUNCTION, on_progress);
    SET(XFERINFODATA, attempt->s3);
    SET(NOPROGRESS, 0L);
    if (g_str_equal(request->method, "PUT")) {
        SET(UPLOAD, 1L);
        SET(UPLOAD_BUFFERSIZE, BUFFER_BYTES);
        SET(INFILESIZE_LARGE, (curl_off_t)(request->body[0].iov_len + request->body[1].iov_len));
        /* Ceph never asks for the body of a renewal, for which curl would wait a second. */
        if (request->body[0].iov_len + request->body[1].iov_len <= (size_t)BUFFER_BYTES)
            SET(EXPECT_100_TIMEOUT_MS, 1L);
        SET(READFUNCTION, give_body);
        SET(READDATA, attempt);
        SET(SEEKFUNCTION, rewind_body);
        SET(SEEKDATA, attempt);
    } else if (g_str_equal(request->method, "HEAD")) {
        SET(NOBODY, 1L);
    } else {
        SET(CUSTOMREQUEST, request->method);
    }
}

static CURLcode transfer(struct s3_attempt *attempt, struct curl_slist *headers)
{
    struct s3 *s3 = attempt->s3;
    attempt->handle = g_async_queue_try_pop(s3->handles) ?: lib.curl_easy_init();
    if (!attempt->handle)
        return CURLE_OUT_OF_MEMORY;
    aim(attempt);
    connect_callbacks(attempt);
    SET(HTTPHEADER, headers);
    s3->requests++;
    const CURLcode code = lib.curl_easy_perform(attempt->handle);
    lib.curl_easy_getinfo(attempt->handle, CURLINFO_RESPONSE_CODE, &attempt->answer.status);
    lib.curl_easy_reset(attempt->handle);
    g_async_queue_push_front(s3->handles, attempt->handle);
    return code;
}

/* An answer can be slow, but not early. So the clock that is furthest on is the nearest. */
static void learn_time(struct s3 *s3, int64_t date_ms)
{
    const int64_t offset_ms = (date_ms ?: wall_clock_ms()) - (int64_t)monotonic_ms();
    if (!s3->has_answered || (date_ms && offset_ms > s3->clock_offset_ms))
        s3->clock_offset_ms = offset_ms;
    s3->has_answered = true;
}

/* -EAGAIN if another try may do better. */
static int try_once(struct s3 *s3, struct s3_request *request, struct curl_slist *headers,
                    struct problem *problem)
{
    struct s3_attempt attempt = {.s3 = s3, .request = request};
    g_byte_array_set_size(request->reply, 0);
    request->received = 0;
    request->version[0] = request->storage[0] = '\0';
    const CURLcode code = transfer(&attempt, headers);
    const long status = attempt.answer.status;
    request->locked_until_ms = attempt.is_compliance ? request->locked_until_ms : 0;
    if (is_cancelled(s3))
        return problem_set(problem, -EINTR, "interrupted");
    if (status)
        learn_time(s3, attempt.answer.date_ms);
    if (status >= 300) {
        s3_fault_parse(request->reply->data, request->reply->len, &attempt.answer.fault);
        return s3_explain_refusal(s3->account, request, &attempt.answer, problem);
    }
    if (attempt.overflowed || (code == CURLE_OK && request->offset && status != 206))
        return problem_set(problem, -EFBIG, "%s sent more than it was asked for",
                           s3->account->endpoint);
    if (code == CURLE_OK)
        return 0;
    const bool distrusted =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    return problem_set(
        problem, distrusted ? -EPERM : -EAGAIN, "cannot reach %s: %s. %s", s3->account->endpoint,
        *attempt.curl_error ? attempt.curl_error : lib.curl_easy_strerror(code),
        distrusted ? "For an authority of your own, set AWS_CA_BUNDLE"
                   : "Check the endpoint and the network, and run the command again");
}

int s3_perform(struct s3 *s3, struct s3_request *request, struct problem *problem)
{
    struct curl_slist *headers = make_headers(s3, request);
    uint64_t give_up_ms = 0, pause_ms = PAUSE_FIRST_MS;
    int error;
    request->reply = g_byte_array_new();
    for (unsigned tries = 1; (error = try_once(s3, request, headers, problem)) == -EAGAIN;
         tries++) {
        give_up_ms = give_up_ms ?: monotonic_ms() + s3->manners.timeout_ms;
        if (monotonic_ms() >= give_up_ms || (!s3->has_answered && tries == FIRST_CONTACT_TRIES))
            break;
        wait_until(s3,
                   monotonic_ms() + (uint64_t)((double)pause_ms * g_random_double_range(0.5, 1)));
        pause_ms = min_u64(2 * pause_ms, PAUSE_MAX_MS);
    }
    lib.curl_slist_free_all(headers);
    if (error || request->into || !request->reply_max) {
        g_byte_array_unref(request->reply);
        request->reply = NULL;
    }
    return error == -EAGAIN ? -ECONNRESET : error;
}
