# SPDX-License-Identifier: BSD-3-Clause
# The targets are defined here. Each folder lists its files in its local.am.

ACLOCAL_AMFLAGS = -I build-aux/autotools

# No target has compiler flags of its own, so every source is compiled exactly once.
AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir)/plugin -I$(top_srcdir) \
	$(NBDKIT_CFLAGS) $(GCRYPT_CFLAGS) $(URING_CFLAGS) $(LZ4_CFLAGS) $(JANSSON_CFLAGS) \
	$(LIBNBD_CFLAGS) $(INIH_CFLAGS) $(UTF8PROC_CFLAGS) $(GLIB_CFLAGS) \
	$(SECCOMP_CFLAGS) $(PARSER_CFLAGS) $(FUSE_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fstack-protector-strong \
	-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	$(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now

# libredoubt is common/ and plugin/ without the callbacks. libadmin is the rest of the command.
noinst_LTLIBRARIES = libredoubt.la libadmin.la nbdkit-redoubt-plugin.la
libredoubt_la_SOURCES =
libredoubt_la_LIBADD = $(GCRYPT_LIBS) $(URING_LIBS) $(LZ4_LIBS) $(JANSSON_LIBS) $(UTF8PROC_LIBS) \
	$(INIH_LIBS)
libadmin_la_SOURCES =
libadmin_la_LIBADD = librelay.la libtrees.la $(SECCOMP_LIBS)

# libparsers reads clients' bytes and links to GPL code, so only the helper may use it.
noinst_LTLIBRARIES += libtrees.la libparsers.la
libtrees_la_SOURCES =
libtrees_la_LIBADD = $(GLIB_LIBS)
libparsers_la_SOURCES =
libparsers_la_LIBADD = $(PARSER_LIBS)
PARSER_LDADD = libparsers.la $(LDADD)

# -rpath only asks for a shared object. Threads keep destructors that point into it, hence nodelete.
nbdkit_redoubt_plugin_la_SOURCES =
nbdkit_redoubt_plugin_la_LIBADD = libredoubt.la
nbdkit_redoubt_plugin_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /unused \
	-Wl,-z,nodelete

# What tests and benchmarks share. Programs link all three libraries unless they say otherwise.
noinst_LTLIBRARIES += libtest.la
libtest_la_SOURCES =
LDADD = libtest.la libadmin.la libredoubt.la

# What is loaded into other programs, and installed in nbdkit's plugin directory.
MODULES = nbdkit-redoubt-plugin.so

noinst_PROGRAMS =
dist_doc_DATA = LICENSE
EXTRA_DIST = $(SCRIPT_TESTS) $(PLAIN_TESTS)
CLEANFILES = $(FUZZERS)

# C_TESTS       TAP programs, each built from the .c file of the same name
# SCRIPT_TESTS  TAP scripts, .sh or .py
# PLAIN_TESTS   TAP scripts that spend their time in other programs; sanitized builds leave them out
# THREAD_TESTS  those C_TESTS that also run under ThreadSanitizer
# FUZZERS       libFuzzer targets, each built from the .c file of the same name
C_TESTS =
SCRIPT_TESTS =
PLAIN_TESTS =
THREAD_TESTS =
FUZZERS =
check_PROGRAMS = $(C_TESTS)
EXTRA_PROGRAMS = $(FUZZERS)
TESTS = $(SCRIPT_TESTS) $(C_TESTS)
if !SANITIZED
TESTS += $(PLAIN_TESTS)
endif

TEST_EXTENSIONS = .sh .py
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/autotools/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
PY_LOG_DRIVER = $(LOG_DRIVER)
LOG_COMPILER = $(top_srcdir)/tests/lib/run-test
SH_LOG_COMPILER = $(LOG_COMPILER)
PY_LOG_COMPILER = $(LOG_COMPILER)

include common/local.am
include plugin/io/local.am
include plugin/io/ceph/local.am
include plugin/crypto/local.am
include plugin/store/api/local.am
include plugin/store/local.am
include plugin/store/check/local.am
include plugin/log/local.am
include plugin/volume/local.am
include plugin/stream/local.am
include plugin/ops/local.am
include plugin/control/local.am
include plugin/nbdkit/local.am
include snapshotter/policy/local.am
include snapshotter/detect/local.am
include snapshotter/files/trees/local.am
include snapshotter/files/readers/local.am
include snapshotter/files/formats/local.am
include snapshotter/files/local.am
include snapshotter/files/helper/local.am
include snapshotter/notify/local.am
include snapshotter/notify/sender/local.am
include snapshotter/local.am
include admin/remote/local.am
include admin/remote/s3/local.am
include admin/binding/local.am
include admin/cli/local.am
include admin/fileserver/relay/local.am
include admin/fileserver/relay/fuse/local.am
include admin/fileserver/attach/local.am
include admin/fileserver/share/local.am
include admin/fileserver/guard/local.am
include admin/fileserver/iscsi/local.am
include admin/fileserver/restore/local.am
include admin/evidence/local.am
include admin/setup/local.am
include admin/commands/local.am
include admin/local.am
include admin/console/local.am
include admin/systemd/local.am
include admin/fail2ban/local.am
include bench/command/local.am
include bench/local.am
include docs/local.am
include docs/man/local.am
include tests/lib/local.am
include tests/common/local.am
include tests/io/local.am
include tests/ceph/local.am
include tests/crypto/local.am
include tests/sim/local.am
include tests/volume/local.am
include tests/control/local.am
include tests/log/local.am
include tests/nbdkit/local.am
include tests/snapshotter/local.am
include tests/readers/local.am
include tests/formats/local.am
include tests/files/local.am
include tests/restore/local.am
include tests/remote/local.am
include tests/s3/local.am
include tests/fileserver/local.am
include tests/setup/local.am
include tests/console/local.am
include tests/bench/local.am
include tests/limits/local.am
include tests/fuzz/local.am
include tests/compat/local.am
include tests/docs/local.am
include tests/package/local.am
include tests/release/local.am
include debian/local.am
include build-aux/local.am
