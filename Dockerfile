# Any Debian-like image whose python3 is 3.11 or newer and has the venv module.
ARG BASE_IMAGE=docker.io/library/python:3.13-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.txt ./
RUN python3 -m venv /opt/bridge && /opt/bridge/bin/pip install --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY contracts/interrupt_contracts contracts/interrupt_contracts
COPY service service
RUN /opt/bridge/bin/pip install --no-deps . \
    && /opt/bridge/bin/pip check \
    && /opt/bridge/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --create-home --shell /usr/sbin/nologin bridge
COPY --from=build /opt/bridge /opt/bridge
# A container's loopback is out of reach for probes and scrapers.
ENV PATH=/opt/bridge/bin:$PATH PYTHONUNBUFFERED=1 BRIDGE_HTTP_HOST=0.0.0.0
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /home/bridge
EXPOSE 8080
# The check sees variables but not flags: move the port with BRIDGE_HTTP_PORT.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s \
    CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('BRIDGE_HTTP_PORT') or 8080), timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["interrupt-bridge"]
CMD ["worker"]
