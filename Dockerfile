FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/kilowatch/venv \
    && /opt/kilowatch/venv/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && install deploy/image/kilowatch /opt/kilowatch/kilowatch \
    && /opt/kilowatch/kilowatch --precompile

FROM python:3.11-slim-bookworm
COPY --from=build /opt/kilowatch /opt/kilowatch
RUN ln -s /opt/kilowatch/kilowatch /usr/local/bin/kilowatch \
    && useradd --uid 10001 --create-home --home-dir /var/lib/kilowatch kilowatch
USER 10001
ENV KILOWATCH_METRICS__HOST=0.0.0.0 \
    KILOWATCH_METRICS__PORT=9464 \
    KILOWATCH_STORE__FOLDER=/var/lib/kilowatch \
    OPENBLAS_NUM_THREADS=1
EXPOSE 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['KILOWATCH_METRICS__PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["kilowatch"]
CMD ["run"]
