"""A2A's push configurations, to and from the stored form."""

import re
from hashlib import sha256

from a2a import types
from a2a.utils import errors as a2a

from interrupt_bridge.client.pushes import Push
from interrupt_bridge.notify.allowed_urls import AllowedUrls
from interrupt_contracts.events import MAX_ID_LENGTH

MAX_TEXT = 4096


def checked(config: types.TaskPushNotificationConfig, allowed: AllowedUrls | None) -> Push:
    if allowed is None:
        raise a2a.PushNotificationNotSupportedError
    if len(config.url) > MAX_TEXT:
        raise a2a.InvalidParamsError(f"url has at most {MAX_TEXT:,} characters")
    if config.url not in allowed:
        raise a2a.InvalidParamsError("url is not under a prefix that this agent allows for push")
    if len(config.id) > MAX_ID_LENGTH:
        raise a2a.InvalidParamsError(f"an id has at most {MAX_ID_LENGTH} characters")
    login = config.authentication
    texts = {"token": config.token, "scheme": login.scheme, "credentials": login.credentials}
    for name, text in texts.items():
        if len(text) > MAX_TEXT:
            raise a2a.InvalidParamsError(f"{name} has at most {MAX_TEXT:,} characters")
        if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", text):
            raise a2a.InvalidParamsError(
                f"{name} goes into a header, so it must be printable ASCII"
            )
    if login.credentials and not login.scheme:
        raise a2a.InvalidParamsError("credentials need a scheme")
    # With no id, the same URL is the same configuration, so a repeated call adds none.
    push_id = config.id or sha256(config.url.encode()).hexdigest()[:16]
    return Push.model_validate(
        {"task_id": config.task_id, "id": push_id, "url": config.url} | texts
    )


def shown(push: Push) -> types.TaskPushNotificationConfig:
    config = types.TaskPushNotificationConfig(
        task_id=push.task_id, id=push.id, url=push.url, token=push.token
    )
    if push.scheme:
        config.authentication.scheme = push.scheme
        config.authentication.credentials = push.credentials
    return config
