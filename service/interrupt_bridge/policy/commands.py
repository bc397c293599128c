"""Two readings of a shell command: a strict one to allow it by, and a loose one to stop it by."""

import re

# Only what every shell takes literally. A tilde is that after a letter or digit, as in HEAD~1.
_WORD = r"(?![=]|\w+\+?=)(?:[\w@+=:,./-]|(?<=[^\W_])~)+"
_PLAIN = re.compile(rf"(?![^ ]*=){_WORD}(?: {_WORD})*", re.ASCII)
_CODEX_START = r"(?:/usr)?/bin/(?:ba|z)?sh -l?c "
_CODEX_SHELL = re.compile(rf"{_CODEX_START}(?:'([^']*)'|([^ ']+))")
_PARENT = re.compile(r"(?:^|[ /=:,@]|(?<= -\w))\.\.(?:$|[ /:,])")

_QUOTING = re.compile(r"""\\\r?\n|\$(?=['"])|['"\\]""")
_OPERATORS = re.compile(r"[;&|()`\n\r<>]|(?<!\S)#")
_REDIRECTION = re.compile(r"(?:(?<!\S)\d+|&)?[<>]{1,3}[&|]?[ \t]*[^\s;&|()<>`]+")
_LEAD_IN = re.compile(
    r"sudo|doas|env|command|builtin|exec|eval|time|timeout|nohup|nice|xargs|(?:ba|z|da)?sh"
    r"|if|then|elif|else|while|until|do|[!{]"
)
MOST_LEAD_IN_WORDS = 12


def plain(command: str, permission: str) -> str | None:
    """Its words, if it is one program with literal arguments. None for anything else."""
    # Codex, whose name for this is `shell`, shows each command inside the shell that will run it.
    if permission == "shell" and (wrapped := _CODEX_SHELL.fullmatch(command)):
        command = wrapped[1] or wrapped[2] or ""
    words = " ".join(filter(None, command.split(" ")))
    return words if _PLAIN.fullmatch(words) else None


def is_in_codex_shell(command: str, permission: str) -> bool:
    return permission == "shell" and bool(re.match(_CODEX_START, command))


def climbs(words: str) -> bool:
    """Whether an argument has `..` in a path, by which it could leave what a glob names."""
    return bool(_PARENT.search(words))


def readings(command: str) -> set[str]:
    """The whole, and each command that seems to be in it, without quotes and such as `sudo`.

    A redirection is no part of a command, wherever it stands.
    """
    unquoted = _QUOTING.sub("", command)
    texts = {" ".join(command.split()), " ".join(unquoted.split())}
    lines = {unquoted, _REDIRECTION.sub(" ", unquoted)}
    for part in {part for line in lines for part in _OPERATORS.split(line)}:
        if not (words := part.split()):
            continue
        has_lead_in = "=" in words[0] or _LEAD_IN.fullmatch(words[0].rpartition("/")[2])
        # Which words are the lead-in's own options is not known, so each may be the program.
        for start, program in enumerate(words[: MOST_LEAD_IN_WORDS if has_lead_in else 1]):
            rest = words[start + 1 :]
            texts |= {" ".join([program, *rest]), " ".join([program.rpartition("/")[2], *rest])}
    return texts
