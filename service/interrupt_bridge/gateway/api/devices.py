"""The caller's signed-in devices, pairing another, and Web Push for this one."""

from pydantic import AwareDatetime, Field, field_validator

from interrupt_bridge.client import pairing_codes
from interrupt_bridge.client.grants import Grant
from interrupt_bridge.client.keyring import Holding
from interrupt_bridge.display.times import from_milliseconds
from interrupt_bridge.errors import SettingError, UnknownRequest
from interrupt_bridge.gateway.api import sign_in
from interrupt_bridge.gateway.api.call import Call
from interrupt_bridge.settings.values import with_host
from interrupt_contracts import api


class Device(api.Model):
    id: str
    label: str = Field(description="Such as `Safari on iPhone`, by what the browser said.")
    is_this: bool = Field(description="Whether it made this request.")
    paired: bool = Field(description="Whether it signed in with a pairing code.")
    notified: bool = Field(description="Whether it has Web Push on.")
    signed_in_at: AwareDatetime
    last_seen_at: AwareDatetime


class DeviceList(api.Model):
    devices: list[Device] = Field(description="The one seen last comes first.")


class WhichDevice(api.Model):
    id: str


class Pairing(api.Model):
    code: str = Field(description="`sign-in` takes it once, in place of a token.")
    link: str
    is_local: bool = Field(description="True if the link works on the gateway's machine alone.")
    qr: list[str] = Field(description="The link's QR code, row by row. `1` is a dark square.")
    seconds: int = Field(description="How long the code lasts.")


class Page(api.Model):
    page: str | None = Field(
        None,
        pattern=r"^https?://[A-Za-z0-9.:\[\]_-]+(/[!-~]*)?$",
        max_length=500,
        description="The inbox's address, for a gateway without `--public-url`.",
    )

    _has_a_host = field_validator("page")(with_host)


class PushKey(api.Model):
    key: str = Field(description="The `applicationServerKey` to subscribe with, in base64url.")


class Keys(api.Model):
    p256dh: str = Field(max_length=100)
    auth: str = Field(max_length=100)


class BrowserSubscription(Page):
    """As `PushSubscription.toJSON()` gives it."""

    endpoint: str = Field(max_length=2048)
    keys: Keys


async def listed(call: Call, _: api.Done) -> DeviceList:
    this = sign_in.of_request(call.request)
    devices = [
        Device(
            id=device_id,
            label=device.label,
            is_this=this is not None and this.digest == device_id,
            paired=device.paired,
            notified=notified,
            signed_in_at=from_milliseconds(device.created),
            last_seen_at=from_milliseconds(device.last_seen),
        )
        for device_id, (device, notified) in (await call.devices.listed(await _own(call))).items()
    ]
    return DeviceList(devices=sorted(devices, key=lambda each: each.last_seen_at, reverse=True))


async def end(call: Call, device: WhichDevice) -> api.Done:
    if device.id not in await call.devices.listed(own := await _own(call)):
        raise UnknownRequest("this token has no such device")
    await call.devices.end(device.id)
    await call.devices.drop_codes(own)  # A lost phone could sign in again with one that it made.
    return api.Done()


async def pair(call: Call, body: Page) -> Pairing:
    address = _address(call, body)
    code = await call.devices.new_code(await _own(call), call.bridge.client.scope.actor())
    link = pairing_codes.link(address, code)
    return Pairing(
        code=code,
        link=link,
        is_local=pairing_codes.is_local(link),
        qr=pairing_codes.qr_rows(link),
        seconds=pairing_codes.SECONDS,
    )


async def push_key(call: Call, _: api.Done) -> PushKey:
    return PushKey(key=await call.web_push.public_key())


async def subscribe(call: Call, body: BrowserSubscription) -> api.Done:
    device_id, keys = await sign_in.device_id(call), body.keys
    subscription = await call.web_push.subscription(
        body.endpoint, p256dh=keys.p256dh, auth=keys.auth, address=_address(call, body)
    )
    await call.devices.subscribe(device_id, subscription)
    return api.Done()


async def unsubscribe(call: Call, _: api.Done) -> api.Done:
    await call.devices.unsubscribe(await sign_in.device_id(call))
    return api.Done()


async def send_test(call: Call, _: api.Done) -> api.Done:
    device_id = await sign_in.device_id(call)
    if (subscription := await call.devices.subscription(device_id)) is None:
        raise SettingError("this device has not turned notifications on")
    await call.web_push.send_test(device_id, subscription)
    return api.Done()


async def _own(call: Call) -> dict[str, Holding]:
    return await call.keyring.holdings_of_grant(Grant(call.bridge.within(api.Where()).scope.tokens))


def _address(call: Call, body: Page) -> str:
    return call.public_url or body.page or str(call.request.base_url)
