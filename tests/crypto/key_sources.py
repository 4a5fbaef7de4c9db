# SPDX-License-Identifier: BSD-3-Clause
"""A key opens its volume however it is given, alike in the command and in the plugin."""

import json
import os
import pty
import signal
import subprocess
import termios
import unicodedata

import tap
from servers import CHEAP_KDF, make_volume, redoubt

PHRASE = "Árvíztűrő tükörfúrógép"
DECOMPOSED = unicodedata.normalize("NFD", PHRASE)
BINARY = b"\x00first\nsecond\r\n"

del os.environ["REDOUBT_KEY_FILE"]


def key_file(content, mode=0o600):
    with open("given", "wb") as file:
        file.write(content)
    os.chmod("given", mode)
    return "given"


def command(volume, *options, **process):
    """An operation that needs the key."""
    return redoubt("snapshot", "create", volume, os.urandom(4).hex(), *options, check=False,
                   **process)


def plugin(volume, parameter):
    return subprocess.run(
        ["nbdkit", "--unix", "-", os.environ["PLUGIN"], f"file={volume}", parameter,
         "--run", 'nbdcopy "$uri" null:'], capture_output=True, text=True)


def opens(volume, content):
    """Whether the command and the plugin accept a key file, as a pair."""
    path = key_file(content)
    return (command(volume, "--key-file", path).returncode == 0,
            plugin(volume, f"key-file={path}").returncode == 0)


def at_terminal(arguments, answers):
    """Answers each prompt. Returns the exit code, the screen, and whether echo is left on."""
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp("redoubt", ["redoubt", *arguments])
    screen = b""
    for answer in answers:
        shown = b""
        while not shown.endswith(b": "):
            shown += os.read(terminal, 1024)
        screen += shown
        os.write(terminal, answer if isinstance(answer, bytes) else answer.encode())
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        screen += os.read(terminal, 4096)
    except OSError:
        pass  # A terminal that its process has left and that is read empty gives EIO.
    echoes = bool(termios.tcgetattr(terminal)[3] & termios.ECHO)
    os.close(terminal)
    return status, screen.decode(), echoes


def test_saved_forms(volume):
    forms = {
        "no line end": PHRASE.encode(),
        "CRLF and a UTF-8 mark": f"{PHRASE}\r\n".encode("utf-8-sig"),
        "UTF-16 with a mark": f"{PHRASE}\r\n".encode("utf-16"),
        "decomposed accents and LF": f"{DECOMPOSED}\n".encode(),
    }
    for name, content in forms.items():
        tap.equal(opens(volume, content), (True, True), f"a typed passphrase saved with {name}")
    refused = command(volume, "--key-file", key_file(PHRASE.encode("cp1250")))
    tap.ok(refused.returncode == 1 and "UTF-8" in refused.stderr,
           "a legacy code page is refused with advice", refused.stderr)
    refused = command(volume, "--key-file", key_file(PHRASE.replace(" ", "\u00a0").encode()))
    tap.ok(refused.returncode == 1 and "no-break space" in refused.stderr,
           "and so are no-break spaces", refused.stderr)


def test_binary_key():
    volume = make_volume("binary.rdbt", "1M", "--key-file", key_file(BINARY))
    tap.equal(opens(volume, BINARY), (True, True), "a binary key file opens its volume")
    tap.equal(opens(volume, BINARY[:-1]), (False, False), "but not without its last newline")


def test_other_sources(volume):
    path = key_file(PHRASE.encode())
    tap.equal(command(volume, "--key-file", "-", input=PHRASE).returncode, 0, "standard input")
    tap.equal(command(volume, "--key-command", f"cat {path}").returncode, 0, "a key command")
    tap.equal(plugin(volume, f"key-command=cat {path}").returncode, 0, "also in the plugin")
    failed = command(volume, "--key-command", f"cat {path}; exit 5")
    tap.ok(failed.returncode == 1 and "status 5" in failed.stderr, "a failing key command is named",
           failed.stderr)

    tap.equal(command(volume, "--key-file", path).stderr, "", "a private key file draws no warning")
    os.chmod(path, 0o644)
    for name, result in (("command", command(volume, "--key-file", path)),
                         ("plugin", plugin(volume, f"key-file={path}"))):
        tap.ok(result.returncode == 0 and "others can read" in result.stderr,
               f"the {name} warns of a key file that others can read", result.stderr)


def test_prompts(volume):
    change = ["key", "change", volume, *CHEAP_KDF]
    status, screen, _ = at_terminal(change, [f"{DECOMPOSED}\n", "one of them\n", "another one\n"])
    tap.ok(status == 1 and "differ" in screen, "a mistyped new passphrase is refused", screen)
    for short in ("a", "žluťouč"):
        status, screen, _ = at_terminal(change, [f"{PHRASE}\n", f"{short}\n"])
        tap.ok(status == 1 and "at least 8" in screen, f"so is one as short as {short}", screen)
    status, screen, echoes = at_terminal(change, ["\x03"])
    tap.ok(status != 0 and echoes, "Ctrl-C at the prompt turns echo back on", screen)


def test_mistyped_recovery_key():
    volume = make_volume("short.rdbt", "1M", "--key-file", key_file(b"a"))
    key = redoubt("key", "add", volume, "--recovery", "--key-file", key_file(b"a")).stdout.strip()
    other = "c" if key[20] != "c" else "b"
    for how, typed, advice in (("a 1 for a letter", key[:20] + "1" + key[21:], "in group 3"),
                               ("an O for a letter", key[:-1] + "O", "in group 8"),
                               ("a letter left out", key[1:], "has 63 letters"),
                               ("a group typed twice", key + key[-9:], "has 72 letters"),
                               ("another letter", key[:20] + other + key[21:], "in each group")):
        said = command(volume, "--key-file", "-", input=typed).stderr
        tap.ok(advice in said and "use the recovery key" not in said and key[9:17] not in said,
               f"a recovery key with {how} is known for one", said)
    said = command(volume, "--key-file", "-",
                   input="the little red hen could not find her children in the garden").stderr
    tap.ok("use the recovery key" in said, "a long passphrase is not", said)


def test_legacy_terminal():
    legacy = PHRASE.encode("cp1250")
    create = ["create", "legacy.rdbt", "--size", "1M", *CHEAP_KDF]
    for how, options, typed, cause in (("in a legacy code page", [], legacy, "not UTF-8"),
                                       ("on standard input", ["--key-file", "-"], legacy, "UTF-8"),
                                       ("with an arrow key", [], b"one\x1b[Dtwo", "arrow key")):
        status, screen, _ = at_terminal(create + options, [typed + b"\n\n"])
        tap.ok(status == 1 and cause in screen and not os.path.exists("legacy.rdbt"),
               f"a new passphrase typed {how} is refused", screen)

    make_volume("legacy.rdbt", "1M", "--key-file", key_file(legacy))
    change = ["key", "change", "legacy.rdbt", *CHEAP_KDF]
    status, screen, _ = at_terminal(change, [legacy + b"\n", legacy + b"!\n\n"])
    tap.ok(status == 1 and "not UTF-8" in screen, "also by key change", screen)
    status, screen, _ = at_terminal(change, [legacy + b"\n", f"{PHRASE}\n", f"{PHRASE}\n"])
    tap.ok(status == 0 and opens("legacy.rdbt", PHRASE.encode()) == (True, True),
           "a slot made with such bytes still opens when they are typed", screen)


def test_cipher_list():
    ciphers = json.loads(redoubt("ciphers", "--json").stdout)
    tap.equal([cipher["name"] for cipher in ciphers if cipher["weak"]],
              ["none", "3des", "des", "blowfish", "rc4"], "five ciphers are marked as weak")
    in_fips_mode = {**os.environ, "LIBGCRYPT_FORCE_FIPS_MODE": "1"}
    ciphers = json.loads(redoubt("ciphers", "--json", env=in_fips_mode).stdout)
    tap.equal([(cipher["available"], cipher["fips_approved"]) for cipher in ciphers
               if cipher["default"]], [(True, True)], "FIPS mode has one approved default")


status, screen, _ = at_terminal(["create", "typed.rdbt", "--size", "1M", *CHEAP_KDF],
                                [f"{PHRASE}\n"] * 2)
tap.ok(status == 0 and PHRASE not in screen, "a typed passphrase is not shown", screen)
test_prompts("typed.rdbt")
test_saved_forms("typed.rdbt")
test_other_sources("typed.rdbt")
test_binary_key()
test_mistyped_recovery_key()
test_legacy_terminal()
test_cipher_list()
tap.done()
