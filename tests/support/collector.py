"""An OpenTelemetry collector on loopback, which takes OTLP over HTTP and keeps it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Span(NamedTuple):
    name: str
    service: str
    trace: str
    id: str
    parent: str
    start_ms: int
    end_ms: int
    attributes: dict[str, str]
    failed: bool


class Collector:
    def __init__(self):
        self.bodies = bodies = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200 if self.path == "/v1/traces" else 404)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        self.env["NO_PROXY"] = self.env["no_proxy"] = "127.0.0.1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def spans(self, name=None):
        return [
            _span(span, _texts(of_process.resource.attributes)["service.name"])
            for body in list(self.bodies)
            for of_process in ExportTraceServiceRequest.FromString(body).resource_spans
            for of_scope in of_process.scope_spans
            for span in of_scope.spans
            if name in (None, span.name)
        ]


def _span(sent, service):
    return Span(
        name=sent.name,
        service=service,
        trace=sent.trace_id.hex(),
        id=sent.span_id.hex(),
        parent=sent.parent_span_id.hex(),
        start_ms=sent.start_time_unix_nano // 10**6,
        end_ms=sent.end_time_unix_nano // 10**6,
        attributes=_texts(sent.attributes),
        failed=sent.status.code == sent.status.STATUS_CODE_ERROR,
    )


def _texts(attributes):
    return {each.key: each.value.string_value for each in attributes}
