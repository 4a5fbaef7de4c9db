# SPDX-License-Identifier: BSD-3-Clause
"""The console in a real Cockpit and a headless Chromium, for its test and its benchmark."""

import contextlib
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service

PATIENCE = 120
PASSING = (exceptions.StaleElementReferenceException, exceptions.NoSuchElementException,
           exceptions.ElementClickInterceptedException, exceptions.ElementNotInteractableException)

FIND_CONTROL = """
    const [label, about] = arguments, scope = document.querySelector("dialog[open]") ?? document;
    return [...scope.querySelectorAll("a, button, summary")].find(control =>
        control.textContent.startsWith(label) && !control.disabled &&
        (control.getAttribute("aria-label") ?? "").includes(about));"""


def until(condition: Callable[[], Any], failure: Callable[[], str] = str,
          seconds: int = PATIENCE) -> Any:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(*PASSING):
            if value := condition():
                return value
        time.sleep(0.1)
    raise TimeoutError(failure())


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def cockpit(share: pathlib.Path, port: int, runner: Sequence[str] = ()) -> Iterator[str]:
    """Without a login, so whoever reaches the port has a shell. Ends with all of its session."""
    if os.environ.get("OUTER_NETWORK") in (None, os.readlink("/proc/self/ns/net")):
        sys.exit("Cockpit without a login may run only in a network namespace of its own")
    if not (share / "cockpit/redoubt/index.html").exists():
        sys.exit("the console is not built: run ./bootstrap packages, then configure again")
    with subprocess.Popen(
            [*runner, "/usr/lib/cockpit/cockpit-ws", "--no-tls", "--address", "127.0.0.1",
             "--port", str(port), "--local-session=cockpit-bridge"],
            env=os.environ | {"XDG_DATA_DIRS": f"{share}:/usr/share"}, stdout=sys.stderr,
            start_new_session=True) as server:
        try:
            until(lambda: _listens(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)


class Browser:
    """Finds things as a person does, by what they say."""

    def __init__(self, folder: pathlib.Path) -> None:
        self.downloads = folder / "downloads"
        self.downloads.mkdir()
        options: Any = webdriver.ChromeOptions()
        for flag in ("headless", "disable-gpu", "no-sandbox", "disable-background-networking",
                     "disable-component-update", "disable-dev-shm-usage", "no-proxy-server",
                     "force-prefers-reduced-motion", f"user-data-dir={folder / 'profile'}"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = Service(shutil.which("chromedriver") or sys.exit("install chromium-driver"),
                          env=os.environ | {"HOME": str(folder), "TMPDIR": "/tmp"})
        self.driver: Any = webdriver.Chrome(service=service, options=options)
        self.driver.set_script_timeout(PATIENCE)
        self.tell("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        self.resize(1280, 1150)

    def close(self) -> None:
        self.driver.quit()

    def tell(self, command: str, **arguments: Any) -> None:
        self.driver.execute_cdp_cmd(command, arguments)

    def resize(self, width: int, height: int) -> None:
        self.tell("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def open(self, address: str, place: str = "") -> None:
        """Inside Cockpit's shell."""
        self.driver.get("about:blank")
        self.driver.get(f"{address}/redoubt{place}")
        frame = until(lambda: self.find("iframe[name$='/redoubt'][data-loaded]"))
        self.driver.switch_to.frame(frame)

    def run(self, script: str, *arguments: Any) -> Any:
        return self.driver.execute_script(script, *arguments)

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def text(self, selector: str = "body") -> str:
        return self.run("return document.querySelector(arguments[0])?.innerText", selector) or ""

    def wait(self, *texts: str, within: str = "body", seconds: int = PATIENCE) -> str:
        """Until it says all of them."""
        def look() -> str:
            shown = self.text(within)
            return shown if all(text in shown for text in texts) else ""
        return str(until(look, lambda: f"waited for {texts}, and saw:\n{self.text()}", seconds))

    def press(self, label: str, about: str = "") -> None:
        def click() -> bool:
            control = self.run(FIND_CONTROL, label, about)
            return bool(control) and not control.click()
        until(click, lambda: f"nothing to press says {label!r} in:\n{self.text()}")

    def type(self, *keys: str) -> None:
        until(lambda: not self.driver.switch_to.active_element.send_keys(*keys))
