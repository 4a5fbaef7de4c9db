# SPDX-License-Identifier: BSD-3-Clause
# The targets are defined here. Each area of the product lists its files in build-aux/am/.

ACLOCAL_AMFLAGS = -I build-aux/autotools

# No target has compiler flags of its own, so every source is compiled exactly once.
AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir)/plugin -I$(top_srcdir) \
	$(NBDKIT_CFLAGS) $(GCRYPT_CFLAGS) $(URING_CFLAGS) $(LZ4_CFLAGS) $(JANSSON_CFLAGS) \
	$(LIBNBD_CFLAGS) $(INIH_CFLAGS) $(UTF8PROC_CFLAGS) $(FUSE_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fstack-protector-strong \
	-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	$(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now

# libredoubt is the folders of plugin/; libadmin is admin/ and snapshotter/ without main().
noinst_LTLIBRARIES = libredoubt.la libadmin.la nbdkit-redoubt-plugin.la
libredoubt_la_SOURCES =
libredoubt_la_LIBADD = $(GCRYPT_LIBS) $(URING_LIBS) $(LZ4_LIBS) $(JANSSON_LIBS) $(UTF8PROC_LIBS)
libadmin_la_SOURCES =
libadmin_la_LIBADD = $(LIBNBD_LIBS) $(INIH_LIBS) $(FUSE_LIBS)

# -rpath only asks for a shared object. Threads keep destructors that point into it, hence nodelete.
nbdkit_redoubt_plugin_la_SOURCES =
nbdkit_redoubt_plugin_la_LIBADD = libredoubt.la
nbdkit_redoubt_plugin_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath /unused \
	-Wl,-z,nodelete

# What tests and benchmarks share. Programs link all three libraries unless they say otherwise.
noinst_LTLIBRARIES += libtest.la
libtest_la_SOURCES =
LDADD = libtest.la libadmin.la libredoubt.la

noinst_PROGRAMS =
dist_doc_DATA = LICENSE
EXTRA_DIST = $(SCRIPT_TESTS)
CLEANFILES = $(FUZZERS)

# C_TESTS       TAP programs, each built from the .c file of the same name
# SCRIPT_TESTS  TAP scripts, .sh or .py
# THREAD_TESTS  those C_TESTS that also run under ThreadSanitizer
# FUZZERS       libFuzzer targets, each built from the .c file of the same name
C_TESTS =
SCRIPT_TESTS =
THREAD_TESTS =
FUZZERS =
check_PROGRAMS = $(C_TESTS)
EXTRA_PROGRAMS = $(FUZZERS)
TESTS = $(SCRIPT_TESTS) $(C_TESTS)

TEST_EXTENSIONS = .sh .py
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/autotools/tap-driver.sh
SH_LOG_DRIVER = $(LOG_DRIVER)
PY_LOG_DRIVER = $(LOG_DRIVER)
LOG_COMPILER = $(top_srcdir)/tests/lib/run-test
SH_LOG_COMPILER = $(LOG_COMPILER)
PY_LOG_COMPILER = $(LOG_COMPILER)

include build-aux/am/build.am
include build-aux/am/io.am
include build-aux/am/crypto.am
include build-aux/am/store.am
include build-aux/am/control.am
include build-aux/am/simulator.am
include build-aux/am/walk.am
include build-aux/am/replica.am
include build-aux/am/attach.am
include build-aux/am/snapshotter.am
include build-aux/am/nbd.am
include build-aux/am/ceph.am
include build-aux/am/manual.am
include build-aux/am/bench.am
include build-aux/am/bench-files.am
include build-aux/am/package.am
include build-aux/am/limits.am
include build-aux/am/compat.am
