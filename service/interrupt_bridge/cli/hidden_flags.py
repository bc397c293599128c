"""Takes the secrets that were given as flags out of what `ps` shows to every account."""

import os
import re
import sys

_SECRET = re.compile(
    r"(\0--(?:redis-url|token|gateway-token|notify-url|webhook-url|webhook-secret)[\0=])[^\0]+"
)


def hide_secret_flags() -> None:
    """Python has copied its arguments by now, so `sys.argv` stays whole."""
    hidden, secrets = _SECRET.subn(r"\1***", "\0".join(sys.orig_argv))
    if secrets:
        # Otherwise it overwrites the environment too, which `agent_shells` reads in ancestors.
        os.environ["SPT_NOENV"] = "1"
        from setproctitle import setproctitle

        setproctitle(hidden.replace("\0", " ").encode(errors="replace").decode())
        del os.environ["SPT_NOENV"]
