# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([Redoubt], [1.0.0], [], [redoubt])
AC_CONFIG_SRCDIR([plugin/io/io.h])
AC_CONFIG_AUX_DIR([build-aux/autotools])
AC_CONFIG_MACRO_DIRS([build-aux/autotools])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AC_PROG_LN_S
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

dnl REDOUBT_LIBRARY(VARIABLE, pkg-config module, Debian package)
AC_DEFUN([REDOUBT_LIBRARY],
    [PKG_CHECK_MODULES([$1], [$2], [],
        [AC_MSG_ERROR([$2 is missing: on Debian, install $3 or run ./bootstrap build])])])
REDOUBT_LIBRARY([NBDKIT], [nbdkit >= 1.32], [nbdkit-plugin-dev])
REDOUBT_LIBRARY([GCRYPT], [libgcrypt >= 1.10], [libgcrypt20-dev])
REDOUBT_LIBRARY([URING], [liburing >= 2.2], [liburing-dev])
REDOUBT_LIBRARY([LZ4], [liblz4], [liblz4-dev])
REDOUBT_LIBRARY([JANSSON], [jansson >= 2.14], [libjansson-dev])
REDOUBT_LIBRARY([LIBNBD], [libnbd >= 1.14], [libnbd-dev])
REDOUBT_LIBRARY([FUSE], [fuse3 >= 3.14], [libfuse3-dev])
REDOUBT_LIBRARY([BLKID], [blkid >= 2.36], [libblkid-dev])
REDOUBT_LIBRARY([CURL], [libcurl >= 7.88], [libcurl4-gnutls-dev])
REDOUBT_LIBRARY([INIH], [inih], [libinih-dev])
REDOUBT_LIBRARY([UTF8PROC], [libutf8proc], [libutf8proc-dev])
REDOUBT_LIBRARY([GLIB], [glib-2.0 >= 2.74], [libglib2.0-dev])
REDOUBT_LIBRARY([SECCOMP], [libseccomp >= 2.5], [libseccomp-dev])
REDOUBT_LIBRARY([PARSER], [ext2fs com_err libntfs-3g libarchive zlib],
    [libext2fs-dev ntfs-3g-dev libarchive-dev zlib1g-dev])
AC_SEARCH_LIBS([log2], [m], [], [AC_MSG_ERROR([the C maths library is missing])])

# Only librbd's headers are needed here: the library is loaded when a volume in Ceph is opened.
AC_ARG_WITH([rbd], [AS_HELP_STRING([--without-rbd], [leave out volumes in Ceph (default: if found)])])
AS_IF([test "$with_rbd" != no],
    [AC_CHECK_DECL([rados_blocklist_add], [with_rbd=yes],
        [AS_IF([test "$with_rbd" = yes],
            [AC_MSG_ERROR([librbd 16 or later is missing: on Debian, install librbd-dev])])],
        [[#include <rbd/librbd.h>]])])
AM_CONDITIONAL([RBD], [test "$with_rbd" = yes])
AM_CONDITIONAL([SANITIZED], [test "${with_sanitizer:-no}" != no])
AC_SEARCH_LIBS([dlopen], [dl])

# Debian's Python modules belong to the system's interpreter, whatever comes first in PATH.
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

# Only the console needs Node. Sanitized builds run none of its tests.
AC_PATH_PROG([TSC], [tsc], [], [/usr/bin$PATH_SEPARATOR$PATH])
AM_CONDITIONAL([CONSOLE], [test -n "$TSC" && test "${with_sanitizer:-no}" = no])
AS_IF([test -z "$TSC"], [AC_MSG_NOTICE([the console is left out; it needs tsc, from node-typescript])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_CFLAGS], [-Werror])])

AC_ARG_WITH([sanitizer],
    [AS_HELP_STRING([--with-sanitizer=address|thread|fuzzer],
        [instrument for testing; address includes UBSan, and fuzzer includes both and needs clang])])
memory_checks="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
AS_CASE([$with_sanitizer],
    [""|no], [with_sanitizer=],
    [address], [SANITIZER_CFLAGS=$memory_checks
                SANITIZER_RUNTIME=`$CC -print-file-name=libasan.so`],
    [thread], [SANITIZER_CFLAGS=-fsanitize=thread],
    [fuzzer], [SANITIZER_CFLAGS="$memory_checks -fsanitize=fuzzer-no-link"],
    [AC_MSG_ERROR([unknown sanitizer "$with_sanitizer": choose address, thread or fuzzer])])
AC_SUBST([SANITIZER], [$with_sanitizer])
AC_SUBST([SANITIZER_CFLAGS])
AC_SUBST([SANITIZER_RUNTIME])
# The build runs a program of its own, and the sanitizers of gcc 12 crash at random on kernels with
# wide address randomisation.
AS_IF([test -n "$with_sanitizer" && setarch -R true 2>/dev/null],
    [AC_SUBST([SANITIZER_LAUNCHER], ["setarch -R"])])
AM_CONDITIONAL([ADDRESS_SANITIZER], [test "$with_sanitizer" = address])

# The command finds its plugin and helper from its own location, so an installed tree can be moved.
AS_IF([test "$prefix" = NONE], [full_prefix=$ac_default_prefix], [full_prefix=$prefix])
from_bindir() (
    prefix=$full_prefix
    test "$exec_prefix" = NONE && exec_prefix=$prefix
    eval "exec_prefix=\"$exec_prefix\""
    eval "realpath -m --relative-to=\"$bindir\" \"$1\""
)
plugin_from_bindir=`from_bindir "$libdir/nbdkit/plugins"`
helper_from_bindir=`from_bindir "$libexecdir/redoubt"`
AC_DEFINE_UNQUOTED([REDOUBT_PLUGIN_FROM_BINDIR], ["$plugin_from_bindir"],
    [The directory of the installed plugin, relative to that of the installed command.])
AC_DEFINE_UNQUOTED([REDOUBT_HELPER_FROM_BINDIR], ["$helper_from_bindir"],
    [The same for the programs that it starts.])

# nbdkit resolves the short name "redoubt" in its own plugin directory only.
AC_ARG_WITH([nbdkit-link],
    [AS_HELP_STRING([--with-nbdkit-link@<:@=DIR@:>@],
        [link the plugin into nbdkit's plugin directory (default with prefix /usr or /usr/local)])],
    [], [AS_CASE([$full_prefix], [/usr|/usr/local], [with_nbdkit_link=yes], [with_nbdkit_link=no])])
AS_CASE([$with_nbdkit_link],
    [yes], [PKG_CHECK_VAR([NBDKIT_LINK_DIR], [nbdkit], [plugindir])],
    [no], [NBDKIT_LINK_DIR=],
    [NBDKIT_LINK_DIR=$with_nbdkit_link])

AC_CONFIG_FILES([Makefile tests/environment:tests/lib/environment.in])
AC_OUTPUT
