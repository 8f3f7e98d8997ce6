"""Headless Chromium, driven through its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Browser:
    def __init__(self, process):
        self._process, self._buffer, self._sent, self._session, self.events = process, b"", 0, {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def send(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, page, width=1000, scheme="light"):
        """Load a file or an address."""
        self.send(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        with self.loading():
            self.send("Page.navigate", url=page if isinstance(page, str) else page.as_uri())

    @contextmanager
    def loading(self):
        """Wait for the page that the actions inside lead to."""
        self.events.clear()
        yield
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def press(self, *keys):
        for key in keys:
            fields = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
            self.send("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **fields)
            self.send("Input.dispatchKeyEvent", type="keyUp", **fields)

    def tab_to(self, selector):
        """Press Tab until such an element has the focus."""
        for _ in range(200):
            self.press("Tab")
            if self.value(f"document.activeElement.matches({selector!r})"):
                return
        pytest.fail(f"the Tab key never reaches {selector}")

    def type(self, text):
        self.send("Input.insertText", text=text)

    def fits_the_screen(self):
        return self.value("document.documentElement.scrollWidth <= document.documentElement.clientWidth")

    def value(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)")

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def errors(self):
        """Exceptions, and anything that the page's policy had to block."""
        return self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded")

    def pdf(self):
        return base64.b64decode(self.send("Page.printToPDF")["data"])

    def _receive(self):
        while b"\0" not in self._buffer:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has ended"
            self._buffer += chunk
        raw, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(raw)
        if "method" in message:
            self.events.append(message)
        return message


@contextmanager
def chromium(profile):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3, answers on 4, and ends when 3 is closed.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Browser(process)
