"""The settings with which a notebook's JupyterLab runs. Skep starts it with `--config` and this file.

JupyterLab listens on a Unix socket in the sandbox. Only Skep's proxy reaches that, and the proxy
admits only the job's owner.
"""

from __future__ import annotations

import getpass
import hmac
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jupyter_server.auth.identity import IdentityProvider, User
from jupyterlab import NeverCheckForUpdate
from tornado.ioloop import PeriodicCallback

ACTIVITY_CHECK_INTERVAL_MS = 500
# Skep's proxy answers this path itself. The frame lies over the empty end of the menu bar.
TIME_LEFT_FRAME = """<iframe src="/skep-time-left" title="Time left" style="position: fixed; top: 0;
right: 0; z-index: 100; width: 240px; height: 26px; border: 0; color-scheme: light"></iframe>"""


class ActivityReporter:
    """Touches a file whenever JupyterLab is in use, so that Skep does not end the job as idle.

    Jupyter's own measure will not do, since it counts the polling of a page that is merely open.
    """

    def __init__(self, server: Any, path: str) -> None:
        self.server = server
        self.path = Path(path)
        self.last_times: list[object] = []
        self.timer = PeriodicCallback(self.check, ACTIVITY_CHECK_INTERVAL_MS)

    def on_request(self, request: Any) -> None:
        if not self.timer.is_running():
            self.timer.start()
        # An open page reads the API, and saves its layout beneath /lab, every few seconds.
        is_change = request.method != "GET" and request.path.startswith("/api/")
        is_page_load = "text/html" in request.headers.get("Accept", "")
        if is_change or is_page_load:
            self.path.touch()

    def check(self) -> None:
        manager = self.server.kernel_manager
        kernels = [manager.get_kernel(name) for name in manager.list_kernel_ids()]
        is_busy = any(getattr(kernel, "execution_state", None) == "busy" for kernel in kernels)

        times: list[object] = [getattr(kernel, "last_activity", None) for kernel in kernels]
        times.append(self.server.web_app.settings.get("terminal_last_activity"))
        if is_busy or times != self.last_times:
            self.last_times = times
            self.path.touch()


class ProxyIdentityProvider(IdentityProvider):
    """Takes each request that has the proxy's token for one from the job's owner.

    Jupyter would write its own token into every page, and kernels would inherit it. So Jupyter is
    told that there is none, and this class keeps it.
    """

    login_available = False
    logout_available = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.token = ""
        self._header = f"token {os.environ.pop('JUPYTER_TOKEN')}".encode()
        self._owner = User(getpass.getuser())
        self._activity = ActivityReporter(self.parent, os.environ.pop("SKEP_ACTIVITY_FILE"))

    def get_user(self, handler: Any) -> User | None:
        header = handler.request.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(header, self._header):
            return None
        self._activity.on_request(handler.request)
        return self._owner

    def is_token_authenticated(self, handler: Any) -> bool:
        return handler.current_user is not None

    def validate_security(self, app: Any, ssl_options: Any = None) -> None:
        """Jupyter's warnings are about TCP ports, and none is open."""


def adjust_page(handler: Any, page: dict[str, Any]) -> dict[str, Any]:
    """Adds the job's time left, and leaves out the parts that need the network or Node.js."""
    render = handler.render_template

    def render_with_time_left(name: str, **values: Any) -> Any:
        return render(name, **values).replace("</body>", f"{TIME_LEFT_FRAME}</body>")

    handler.render_template = render_with_time_left
    disabled = [*page.get("disabledExtensions", []), "@jupyterlab/apputils-extension:announcements"]
    return {**page, "disabledExtensions": disabled, "buildAvailable": False, "buildCheck": False}


# Jupyter runs this file with get_config among its globals.
c = globals()["get_config"]()

c.ServerApp.identity_provider_class = ProxyIdentityProvider
c.ServerApp.base_url = "/"
c.ServerApp.cookie_secret = os.urandom(32)
c.ServerApp.log_level = "ERROR"
c.LabApp.log_level = "ERROR"
c.ServerApp.open_browser = False
c.LabApp.open_browser = False
# The proxy has checked the host's name already.
c.ServerApp.allow_remote_access = True
c.ServerApp.tornado_settings = {"page_config_hook": adjust_page}
c.ServerApp.terminado_settings = {"shell_command": ["bash", "--rcfile", os.environ["SKEP_BASHRC"]]}

# In a queue that uses the nodes' own network, other users' jobs could reach a kernel's TCP ports.
c.KernelManager.transport = "ipc"

# Deleted files would go on counting against the quota, in a trash folder that nobody sees.
c.FileContentsManager.delete_to_trash = False
c.FileContentsManager.always_delete_dir = True
# Two notebooks on different nodes could not lock a database in the home folder for each other.
c.NotebookNotary.db_file = ":memory:"
c.NotebookNotary.secret = os.urandom(32)

c.LabApp.news_url = None
c.LabApp.check_for_updates_class = NeverCheckForUpdate
c.LabApp.extension_manager = "readonly"
# The search for language servers slows the start, and has npm write logs into the home folder.
c.LanguageServerManager.autodetect = find_spec("jupyterlab_lsp") is not None
