"""A name by which a person knows a device. It is only what the browser says of itself."""

import re

# Most browsers also name those that they descend from, so the order matters.
BROWSERS = {
    "Edge": r"Edg(e|A|iOS)?/",
    "Opera": r"OPR/",
    "Samsung Internet": r"SamsungBrowser/",
    "Firefox": r"Firefox/|FxiOS/",
    "Chrome": r"Chrome/|CriOS/",
    "Safari": r"AppleWebKit/",
}
SYSTEMS = {
    **{name: name for name in ("iPhone", "iPad", "Android", "Windows")},
    "ChromeOS": "CrOS",
    "Mac": "Macintosh",
    "Linux": "Linux",
}


def of(user_agent: str) -> str:
    browser, system = (
        next((name for name, pattern in names.items() if re.search(pattern, user_agent)), None)
        for names in (BROWSERS, SYSTEMS)
    )
    return (browser or "An unknown program") + (f" on {system}" if system else "")
