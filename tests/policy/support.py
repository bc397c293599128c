import tempfile

from tests.support import events as e

POLICY = """\
[[policy]]
name = "git"
command = "git *"
then = "allow"

[[policy]]
name = "no-force-push"
command = "git push*--force*"
then = "reject"
message = "Open a pull request instead."

[[policy]]
name = "production"
runtime = "deploy-*"
then = "require"
approvers = ["ada", "grace"]
four_eyes = true
"""


def set_policy(rig, text=POLICY, verb="set", *flags):
    with tempfile.NamedTemporaryFile(suffix=".toml") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
        file.flush()
        return rig.run("policy", verb, file.name, *flags)


def runs(request, command, session=e.ROOT, **more):
    return e.asked(request, session, patterns=[command], metadata={"command": command}, **more)
