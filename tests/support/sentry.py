"""What Sentry would upload for an error, under its default settings."""

import json

import sentry_sdk
from sentry_sdk.utils import event_from_exception


class _Keeping(sentry_sdk.Transport):
    event = None

    def capture_envelope(self, envelope):
        self.event = envelope.get_event()


def uploaded_for(error):
    """The event as JSON, with every frame's local variables and every chained error. Nothing leaves the process."""
    transport = _Keeping()
    # The default integrations patch the whole process, and add nothing to an error's frames.
    client = sentry_sdk.Client("http://public@127.0.0.1:9/1", transport=transport, default_integrations=False)
    client.capture_event(*event_from_exception(error, client.options))
    assert any("vars" in frame for value in transport.event["exception"]["values"] for frame in _frames(value))
    return json.dumps(transport.event, default=repr) + repr(vars(error))


def _frames(value):
    return value.get("stacktrace", {}).get("frames", ())
